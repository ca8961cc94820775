#include "record/folder.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/map.h"
#include "record/format.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#define KEY_NAME "run.id"
#define DONE_SUFFIX ".done"
#define DRAFT_PREFIX ".draft-"
#define SIBLING_LIMIT 100000

enum occupant { OCCUPANT_NONE, OCCUPANT_THIS_RUN, OCCUPANT_OTHER };

static int create_new(const char *path)
{
    return open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

/* Makes the file appear whole or not at all, and never over another. */
static int publish(const char *folder, const char *name, const char *content, struct error *error)
{
    uint64_t unique = 0;
    if (getrandom(&unique, sizeof unique, 0) < 0)
        unique = getpid();
    AUTO_FREE char *draft = xasprintf("%s/" DRAFT_PREFIX "%016" PRIx64, folder, unique);
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    int file = create_new(draft);
    if (file < 0)
        return error_from_errno(error, "cannot write in %s", folder);
    bool done = file_write_all(file, content, strlen(content)) == 0;
    done &= close(file) == 0;
    if (done && renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_NOREPLACE) == 0)
        return 0;
    /* NFS and Lustre have no such rename, and some local file systems have no links. */
    done = done && errno != EEXIST && link(draft, path) == 0;
    int result = done ? 0 : error_from_errno(error, "cannot write %s", path);
    unlink(draft);
    return result;
}

static bool is_empty(const char *folder)
{
    AUTO_CLOSEDIR DIR *listing = opendir(folder);
    if (!listing)
        return false;
    for (struct dirent *entry; (entry = readdir(listing));)
        if (!equals(entry->d_name, ".") && !equals(entry->d_name, "..") &&
            !starts_with(entry->d_name, DRAFT_PREFIX))
            return false;
    return true;
}

static enum occupant occupant_of(const char *folder, const char *key_line)
{
    /* In this order: a node of this run may fill the folder between the two looks. */
    if (is_empty(folder))
        return OCCUPANT_NONE;
    AUTO_FREE char *path = xasprintf("%s/" KEY_NAME, folder);
    AUTO_TEXT struct text content = {0};
    bool same_key = file_read(path, KIB, &content, NULL) == 0 && equals(content.bytes, key_line);
    return same_key ? OCCUPANT_THIS_RUN : OCCUPANT_OTHER;
}

/* Gives 1 if the folder is now this run's, and 0 if it is occupied. */
static int try_claim(const char *folder, const char *key_line, struct error *error)
{
    int result = make_folders(folder, error);
    if (result < 0)
        return result;
    if (occupant_of(folder, key_line) == OCCUPANT_NONE) {
        result = publish(folder, KEY_NAME, key_line, error);
        if (result != -EEXIST)
            return result < 0 ? result : 1;
    }
    return occupant_of(folder, key_line) == OCCUPANT_THIS_RUN;
}

int run_folder_claim(const char *wanted, uint64_t key, char **path, struct error *error)
{
    AUTO_FREE char *key_line = xasprintf("%016" PRIx64 "\n", key);
    AUTO_FREE char *stem = xstrdup(wanted);
    for (size_t length = strlen(stem); length > 1 && stem[length - 1] == '/'; length--)
        stem[length - 1] = '\0';
    /* "." has no sibling under that name. */
    if (equals(base_name(stem), ".") || equals(base_name(stem), "..")) {
        char *real = realpath(stem, NULL);
        if (!real)
            return error_from_errno(error, "cannot find %s", stem);
        free(stem);
        stem = real;
    }
    for (int sibling = 0; sibling < SIBLING_LIMIT; sibling++) {
        AUTO_FREE char *folder = sibling ? xasprintf("%s.%d", stem, sibling) : xstrdup(stem);
        int claimed = try_claim(folder, key_line, error);
        if (claimed < 0)
            return claimed;
        if (claimed) {
            *path = realpath(folder, NULL);
            return *path ? 0 : error_from_errno(error, "cannot find %s", folder);
        }
    }
    return error_set(error, EEXIST, "%s and %d numbered siblings are taken", stem, SIBLING_LIMIT);
}

/* Splits NODE.NUMBER.SUFFIX and gives the node's name. */
static char *split_name(const char *name, const char *suffix, int64_t *number)
{
    if (name[0] == '.' || !ends_with(name, suffix))
        return NULL;
    AUTO_FREE char *node = xstrndup(name, strlen(name) - strlen(suffix));
    char *dot = strrchr(node, '.');
    if (!dot || !parse_integer(dot + 1, number) || *number < 0 || *number > UINT32_MAX)
        return NULL;
    *dot = '\0';
    return TAKE(node);
}

static int compare_files(const void *left, const void *right)
{
    const struct run_file *a = left, *b = right;
    int order = strverscmp(a->node, b->node);
    return order ? order : COMPARE(a->sequence, b->sequence);
}

int run_folder_list(const char *folder, const char *node, run_files *files, struct error *error)
{
    AUTO_CLOSEDIR DIR *listing = opendir(folder);
    if (!listing)
        return error_from_errno(error, "cannot open the run folder %s", folder);
    for (struct dirent *entry; (entry = readdir(listing));) {
        int64_t sequence;
        AUTO_FREE char *owner = split_name(entry->d_name, RECORD_FILE_SUFFIX, &sequence);
        if (owner && (!node || equals(owner, node)))
            ARRAY_PUSH(*files, {xasprintf("%s/%s", folder, entry->d_name), TAKE(owner), sequence});
    }
    ARRAY_SORT(*files, compare_files);
    return 0;
}

void run_files_free(run_files *files)
{
    ARRAY_FOR_EACH(file, *files) {
        free(file->path);
        free(file->node);
    }
    ARRAY_FREE(*files);
}

int run_folder_create_file(const char *folder, const char *node, char **path, struct error *error)
{
    for (unsigned sequence = 0;; sequence++) {
        AUTO_FREE char *next = xasprintf("%s/%s.%u" RECORD_FILE_SUFFIX, folder, node, sequence);
        int file = create_new(next);
        if (file >= 0) {
            *path = TAKE(next);
            return file;
        }
        if (errno != EEXIST)
            return error_from_errno(error, "cannot create %s", next);
    }
}

int run_folder_restore_file(int file, const char *path, struct error *error)
{
    struct stat status;
    if (fstat(file, &status) < 0 || status.st_nlink)
        return 0;
    AUTO_FREE char *folder = xstrndup(path, base_name(path) - 1 - path);
    int result = make_folders(folder, error);
    if (result < 0)
        return result;
    AUTO_CLOSE int copy = create_new(path);
    for (off_t done = 0; done < status.st_size;)
        if (copy < 0 || sendfile(copy, file, &done, status.st_size - done) <= 0)
            return error_from_errno(error, "cannot put back %s, which was deleted", path);
    return 0;
}

int64_t run_folder_publish_done(const char *folder, const char *node, int64_t ranks,
                                struct error *error)
{
    /* The count is in the name, so that one listing reads every node's. */
    AUTO_FREE char *name = xasprintf("%s.%" PRId64 DONE_SUFFIX, node, ranks);
    int result = publish(folder, name, "", error);
    if (result < 0 && result != -EEXIST)
        return result;
    AUTO_CLOSEDIR DIR *listing = opendir(folder);
    if (!listing)
        return error_from_errno(error, "cannot open the run folder %s", folder);

    /* A node's later marker includes the ranks of its earlier ones. */
    struct map most = {0};
    int64_t total = 0;
    for (struct dirent *entry; (entry = readdir(listing));) {
        int64_t count;
        AUTO_FREE char *owner = split_name(entry->d_name, DONE_SUFFIX, &count);
        if (!owner)
            continue;
        int64_t known = (int64_t)map_get(&most, hash_string(0, owner));
        if (count > known) {
            total += count - known;
            map_put(&most, hash_string(0, owner), count);
        }
    }
    map_free(&most);
    return total;
}

int run_folder_claim_report(const char *folder, struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s/" RUN_REPORT_NAME, folder);
    int file = create_new(path);
    return file >= 0 ? file : error_from_errno(error, "cannot create %s", path);
}

bool run_folder_has_report(const char *folder)
{
    AUTO_FREE char *path = xasprintf("%s/" RUN_REPORT_NAME, folder);
    return access(path, F_OK) == 0;
}
