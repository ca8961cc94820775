#include "base/file.h"

#include "base/memory.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define KERNEL_FILE_LIMIT (64 * MIB)

void close_indirect(int *descriptor)
{
    int saved = errno;
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
    errno = saved;
}

void closedir_indirect(DIR **folder)
{
    if (*folder)
        closedir(*folder);
}

int file_read(const char *path, size_t limit, struct text *content, struct error *error)
{
    text_truncate(content, 0);
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return error_from_errno(error, "cannot open %s", path);
    for (;;) {
        size_t length = content->length, room = MAX(length, 4 * KIB - 1);
        ssize_t got = TEMP_FAILURE_RETRY(read(file, text_extend(content, room), room));
        text_truncate(content, length + MAX(got, 0));
        if (got < 0)
            return error_from_errno(error, "cannot read %s", path);
        if (content->length > limit)
            return error_set(error, EFBIG, "%s is larger than the limit of %zu bytes", path, limit);
        if (got == 0)
            return 0;
    }
}

int make_folders(const char *path, struct error *error)
{
    if (mkdir(path, 0777) == 0 || errno == EEXIST)
        return 0;
    const char *slash = strrchr(path, '/');
    if (errno == ENOENT && slash && slash != path) {
        AUTO_FREE char *parent = xstrndup(path, slash - path);
        int result = make_folders(parent, error);
        if (result < 0 || mkdir(path, 0777) == 0 || errno == EEXIST)
            return result;
    }
    return error_from_errno(error, "cannot create %s", path);
}

int file_write_all(int descriptor, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote =
            TEMP_FAILURE_RETRY(write(descriptor, (const char *)bytes + done, size - done));
        if (wrote < 0)
            return -errno;
        done += wrote;
    }
    return 0;
}

char *machine_path(const char *path)
{
    const char *root = getenv("FLOPSIGHT_SYSROOT");
    return xasprintf("%s%s", root ? root : "", path);
}

#define FORMAT_PATH(path, format)                                                                  \
    char path[PATH_MAX]; /* NOLINT(bugprone-macro-parentheses): a declaration */                   \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    vsnprintf(path, sizeof(path), format, arguments);                                              \
    va_end(arguments)

bool machine_read(struct text *content, const char *format, ...)
{
    FORMAT_PATH(path, format);
    AUTO_FREE char *rooted = machine_path(path);
    if (file_read(rooted, KERNEL_FILE_LIMIT, content, NULL) < 0)
        return false;
    while (content->length && strchr(" \t\n", content->bytes[content->length - 1]))
        text_truncate(content, content->length - 1);
    return true;
}

bool machine_read_integer(int64_t *value, const char *format, ...)
{
    FORMAT_PATH(path, format);
    AUTO_TEXT struct text content = {0};
    return machine_read(&content, "%s", path) && parse_integer(text_string(&content), value);
}

void machine_glob(struct pool *paths, const char *format, ...)
{
    FORMAT_PATH(pattern, format);
    /* The root is not a pattern. */
    AUTO_FREE char *root = machine_path("");
    AUTO_TEXT struct text rooted = {0};
    for (const char *at = root; *at; at++)
        text_printf(&rooted, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    text_append(&rooted, pattern);
    glob_t found = {0};
    for (size_t i = 0, count = glob(rooted.bytes, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
         i < count; i++)
        pool_add(paths, found.gl_pathv[i] + strlen(root));
    globfree(&found);
}

bool process_read(struct text *content, const char *format, ...)
{
    FORMAT_PATH(path, format);
    return file_read(path, KERNEL_FILE_LIMIT, content, NULL) == 0;
}

const char *find_field(const char *content, const char *key)
{
    size_t length = strlen(key);
    for (const char *at = content; (at = strstr(at, key)); at += length) {
        if (at != content && at[-1] != '\n')
            continue;
        const char *value = at + length + strspn(at + length, " \t");
        if (*value == ':')
            return value + 1 + strspn(value + 1, " \t");
        /* Without a colon only a number can follow, or "model" would find "model name". */
        if (value > at + length && *value >= '0' && *value <= '9')
            return value;
    }
    return NULL;
}

int64_t find_integer_field(const char *content, const char *key, int64_t absent)
{
    const char *value = find_field(content, key);
    if (!value)
        return absent;
    char *end;
    int64_t parsed = strtoll(value, &end, starts_with(value, "0x") ? 16 : 10);
    return end == value ? absent : parsed;
}

char *installed_path(const char *relative)
{
    char command[PATH_MAX] = "";
    if (readlink("/proc/self/exe", command, sizeof command - 1) < 0)
        return xstrdup(relative);
    for (int level = 0; level < 2; level++) {
        char *slash = strrchr(command, '/');
        if (slash)
            *slash = '\0';
    }
    return xasprintf("%s/%s", command, relative);
}
