#include "record/staging.h"

#include "base/file.h"
#include "base/hash.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define COPY_SIZE MIB

static char *local_path_of(const struct staging *staging, const char *path)
{
    return xasprintf("%s/flopsight-%016" PRIx64 "-%s", staging->folder,
                     hash_string(staging->key, path), base_name(path));
}

int staging_add(struct staging *staging, int *file, const char *path, struct error *error)
{
    struct stat final, local;
    if (!staging->folder || fstat(*file, &final) < 0 || !S_ISREG(final.st_mode))
        return 0;
    int result = make_folders(staging->folder, error);
    if (result < 0)
        return result;
    AUTO_FREE char *local_path = local_path_of(staging, path);
    AUTO_CLOSE int writer =
        open(local_path, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    AUTO_CLOSE int reader = writer < 0 ? -1 : fcntl(writer, F_DUPFD_CLOEXEC, 0);
    /* A byte has the same offset in both files. */
    if (reader < 0 || fstat(reader, &local) < 0 ||
        (local.st_size < final.st_size && ftruncate(reader, final.st_size) < 0))
        return error_from_errno(error, "cannot write %s", local_path);
    if (local.st_uid != geteuid())
        return error_set(error, EPERM, "%s is another user's", local_path);
    ARRAY_PUSH(staging->files,
               {take_descriptor(&reader), *file, TAKE(local_path), xstrdup(path), final.st_size});
    *file = take_descriptor(&writer);
    return 0;
}

static int copy_file(struct staged_file *file, struct error *error)
{
    AUTO_FREE char *buffer = xreallocarray(NULL, COPY_SIZE, 1);
    ssize_t size;
    while ((size = pread(file->local, buffer, COPY_SIZE, file->copied)) > 0 &&
           (size = pwrite(file->final, buffer, size, file->copied)) > 0)
        file->copied += size;
    return size < 0
               ? error_from_errno(error, "cannot copy %s to %s", file->local_path, file->final_path)
               : 0;
}

void staging_recover(struct staging *staging, const char *path)
{
    AUTO_FREE char *local_path = local_path_of(staging, path);
    AUTO_CLOSE int file = access(local_path, F_OK) == 0 ? open(path, O_WRONLY | O_CLOEXEC) : -1;
    if (file >= 0)
        staging_add(staging, &file, path, NULL);
}

int staging_copy(struct staging *staging, struct error *error)
{
    int result = 0;
    ARRAY_FOR_EACH(file, staging->files)
        result = copy_file(file, error) ?: result;
    return result;
}

int staging_close(struct staging *staging, struct error *error)
{
    int result = 0;
    ARRAY_FOR_EACH(file, staging->files) {
        int copied = copy_file(file, error);
        /* A network file system may refuse the bytes only now. */
        if (close(file->final) < 0 && copied == 0)
            copied = error_from_errno(error, "cannot copy %s", file->local_path);
        if (copied == 0)
            unlink(file->local_path);
        result = copied ?: result;
        close(file->local);
        free(file->local_path);
        free(file->final_path);
    }
    ARRAY_FREE(staging->files);
    return result;
}
