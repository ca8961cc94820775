/* Makes every file system look like Lustre, to be preloaded. A file's layout is the content of the
 * file of its name plus ".lov". */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

int statfs(const char *file, struct statfs *buf)
{
    *buf = (struct statfs){.f_type = 0x0bd00bd0};
    return access(file, F_OK);
}

ssize_t getxattr(const char *path, const char *name, void *value, size_t size)
{
    char beside[PATH_MAX];
    snprintf(beside, sizeof beside, "%s.lov", path);
    int file = strcmp(name, "lustre.lov") == 0 ? open(beside, O_RDONLY) : -1;
    if (file < 0) {
        errno = ENODATA;
        return -1;
    }
    ssize_t got = read(file, value, size);
    close(file);
    return got;
}
