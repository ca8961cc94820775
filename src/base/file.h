#pragma once

#include "base/error.h"
#include "base/pool.h"
#include "base/text.h"

#include <dirent.h>

/* Closes an open descriptor, sets it to -1, and keeps errno. */
void close_indirect(int *descriptor);
void closedir_indirect(DIR **folder);
#define AUTO_CLOSE __attribute__((cleanup(close_indirect)))
#define AUTO_CLOSEDIR __attribute__((cleanup(closedir_indirect)))

/* Moves a descriptor out of a variable, typically an AUTO_CLOSE one. */
static inline int take_descriptor(int *descriptor)
{
    int taken = *descriptor;
    *descriptor = -1;
    return taken;
}

/* Replaces the text with the file's content. A file of more than `limit` bytes is refused. */
int file_read(const char *path, size_t limit, struct text *content, struct error *error);
/* Creates the folder and those above it, unless they exist. */
int make_folders(const char *path, struct error *error);
/* Gives 0 or -errno. */
int file_write_all(int descriptor, const void *bytes, size_t size);

/* Reads a /sys or /proc file that describes the machine, under FLOPSIGHT_SYSROOT if that is set.
 * Trailing white space is dropped. */
bool machine_read(struct text *content, const char *format, ...) PRINTF_LIKE(2);
bool machine_read_integer(int64_t *value, const char *format, ...) PRINTF_LIKE(2);
/* Adds the paths that match a shell pattern, in order and without the root. */
void machine_glob(struct pool *paths, const char *format, ...) PRINTF_LIKE(2);
/* Where such a file or folder is. The caller frees it. */
char *machine_path(const char *path);

/* Reads a /proc file that describes a live process, which no captured tree has. */
bool process_read(struct text *content, const char *format, ...) PRINTF_LIKE(2);

/* In lines of "Key: value" or "key value", the value for the key, or NULL. */
const char *find_field(const char *content, const char *key);
/* The integer that such a value starts with, or `absent`. */
int64_t find_integer_field(const char *content, const char *key, int64_t absent);

/* The path of something that ships with the command, such as "lib/flopsight/x.so", relative to
 * the folder above the command's own. The caller frees it. */
char *installed_path(const char *relative);
