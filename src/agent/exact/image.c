#include "agent/exact/image.h"

#include "agent/exact/support.h"
#include "base/clock.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#define PRIVATE_IMAGE UINT32_MAX

struct exact_image *image;
static struct new_image own = {.serial = PRIVATE_IMAGE};
static struct exact_launch *launch;
static const char *launch_path;
static struct stat launch_file;

/* The job must not find a descriptor of ours, so the file is opened for each mapping. */
static void *map_shared(int64_t offset, size_t size, bool locked)
{
    long file = raw_syscall(SYS_openat, AT_FDCWD, launch_path, O_RDWR | O_CLOEXEC | O_NOCTTY);
    if (file < 0)
        return NULL;
    struct stat found = {0};
    raw_syscall(SYS_fstat, file, &found);
    if (!launch)
        launch_file = found;
    struct flock lock = {.l_type = F_RDLCK, .l_start = offset, .l_len = 1};
    /* Once `flopsight run` has ended, the path may be another process's. */
    bool usable = found.st_size == EXACT_FILE_SIZE && found.st_ino == launch_file.st_ino &&
                  (!locked || raw_syscall(SYS_fcntl, file, F_OFD_SETLK, &lock) == 0);
    long memory =
        usable ? raw_syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset)
               : -1;
    raw_syscall(SYS_close, file);
    if (call_failed(memory))
        return NULL;
    raw_syscall(SYS_madvise, memory, size, MADV_DONTDUMP);
    return (void *)memory;
}

bool launch_open(const char *path)
{
    launch_path = path;
    launch = map_shared(0, sizeof *launch, false);
    return launch;
}

void launch_note_gap(enum exact_gap_reason reason, uint32_t obstacle, uint64_t address,
                     uint64_t file_offset, const char *path)
{
    if (!launch || launch->gap_count >= EXACT_GAP_LIMIT)
        return;
    size_t length = strlen(path), kept = MIN(length, EXACT_PROGRAM_SIZE - 1);
    path += length - kept;
    /* One reason for a program is enough. */
    for (size_t i = 0; !address && i < EXACT_GAP_LIMIT; i++)
        if (launch->gaps[i].reason && !launch->gaps[i].address &&
            strncmp(launch->gaps[i].path, path, EXACT_PROGRAM_SIZE) == 0)
            return;
    uint32_t index = atomic_fetch_add(&launch->gap_count, 1);
    if (index >= EXACT_GAP_LIMIT)
        return;
    struct exact_gap *gap = &launch->gaps[index];
    memcpy(gap->path, path, kept);
    gap->obstacle = obstacle;
    gap->address = address;
    gap->file_offset = file_offset;
    gap->reason = reason;
}

static void *map_counters(uint32_t serial, uint32_t thread)
{
    void *counters = serial == PRIVATE_IMAGE ? NULL
                                             : map_shared(exact_counters_offset(serial, thread),
                                                          EXACT_COUNTERS_SIZE, false);
    if (!counters)
        launch_note_gap(GAP_NO_SHARED_MEMORY, 0, 0, 0, "");
    return counters ?: reserve(EXACT_COUNTERS_SIZE);
}

bool image_create(struct new_image *created)
{
    *created = (struct new_image){.serial = atomic_fetch_add(&launch->image_count, 1)};
    if (created->serial < EXACT_IMAGE_LIMIT)
        created->tables = map_shared(exact_image_offset(created->serial), sizeof *image, true);
    if (!created->tables) {
        if (created->serial < EXACT_IMAGE_LIMIT)
            launch->states[created->serial] = IMAGE_FREED;
        *created = (struct new_image){reserve(sizeof *image), PRIVATE_IMAGE, NULL};
    }
    created->first_counters = map_counters(created->serial, 0);
    if (created->tables && created->first_counters)
        return true;
    image_discard(created);
    return false;
}

static void copy_table(void *to, const void *from, size_t size)
{
    populate(to, size);
    memcpy(to, from, size);
}

bool image_duplicate(struct new_image *created)
{
    if (!image_create(created))
        return false;
    struct exact_image *copy = created->tables;
    memcpy(copy, image, offsetof(struct exact_image, mappings));
#define COPY(table, count) copy_table(copy->table, image->table, (count) * sizeof *image->table)
    COPY(mappings, image->mapping_count);
    COPY(paths, image->path_bytes);
    COPY(blocks, image->block_count);
    COPY(counters, image->counter_count);
    COPY(instructions, image->instruction_count);
    COPY(marks, image->mark_count);
    for (uint32_t i = 0; i < image->arena_count; i++)
        COPY(arena_blocks[i], image->arenas[i].block_count);
    copy->forked = true;
    return true;
}

void image_discard(const struct new_image *created)
{
    if (created->tables)
        raw_syscall(SYS_munmap, created->tables, sizeof *image);
    if (created->first_counters)
        raw_syscall(SYS_munmap, created->first_counters, EXACT_COUNTERS_SIZE);
}

void image_release(void)
{
    for (uint32_t i = 0; i < image->arena_count; i++)
        raw_syscall(SYS_munmap, image->arenas[i].start, EXACT_ARENA_SIZE);
    image_discard(&own);
}

void image_adopt(const struct new_image *created, int32_t parent_pid)
{
    struct timespec now = {0};
    image_discard(&own);
    own = *created;
    image = own.tables;
    image->pid = (int32_t)raw_syscall(SYS_getpid);
    image->parent_pid = parent_pid;
    image->thread_count = 0;
    raw_syscall(SYS_prctl, PR_GET_NAME, image->name);
    raw_syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    image->started = now.tv_sec * SECOND + now.tv_nsec;
    if (own.serial != PRIVATE_IMAGE)
        launch->states[own.serial] = IMAGE_READY;
}

void image_add_thread(void *counters)
{
    void *mapped = own.first_counters ?: map_counters(own.serial, image->thread_count);
    own.first_counters = NULL;
    if (mapped)
        raw_syscall(SYS_mremap, mapped, EXACT_COUNTERS_SIZE, EXACT_COUNTERS_SIZE,
                    MREMAP_MAYMOVE | MREMAP_FIXED, counters);
    image->thread_count++;
}
