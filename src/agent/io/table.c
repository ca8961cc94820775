/* Finds and adds entries and tallies in the shared table. */
#include "agent/io/io.h"
#include "base/hash.h"
#include "base/raw_syscall.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define CACHED_FILES 32
#define USES_BEFORE_OWN_TALLY 64
#define LANE_COUNT 256
/* Tallies that only spare threads from sharing may not take the room that files need. */
#define LANE_TALLY_LIMIT (FILES_TALLY_LIMIT - FILES_ENTRY_LIMIT)
/* Room is kept for the last few entries, which stand for everything else. */
#define PATH_RESERVE (64 * KIB)

struct file_table *table;
static struct file_table *kept_table; /* for calls that are under way when counting stops */
static uint32_t owner;
static int32_t own_pid;

static THREAD_LOCAL struct {
    uint32_t lane;
    /* The file, its tally and its uses in one word, so that a signal handler sees them whole. */
    uint64_t cached[CACHED_FILES];
} thread;

void table_start(void)
{
    kept_table = table;
    own_pid = (int32_t)raw_syscall(SYS_getpid);
    /* The recorder knows which rank this is. We need only tell ranks apart. */
    for (char **entry = environ; entry && *entry; entry++) {
        const char *mark = strstr(*entry, "RANK") ?: strstr(*entry, "PROCID");
        if (mark && mark < strchr(*entry, '='))
            owner += (uint32_t)hash_string(0, *entry);
    }
}

void table_forked(void)
{
    own_pid = (int32_t)raw_syscall(SYS_getpid);
    memset(&thread, 0, sizeof thread);
}

bool is_own_process(void)
{
    return raw_syscall(SYS_getpid) == own_pid;
}

/* Gives the start of `amount` more, or UINT32_MAX past the limit. */
static uint32_t reserve(_Atomic uint32_t *used, uint32_t amount, size_t limit)
{
    uint32_t start = atomic_load(used);
    do {
        if ((size_t)start + amount > limit)
            return UINT32_MAX;
    } while (!atomic_compare_exchange_weak(used, &start, start + amount));
    return start;
}

static uint32_t new_entry(const char *path, size_t length, uint32_t hash, uint32_t limit)
{
    if (kept_table->entry_count >= limit)
        return 0;
    size_t room = FILES_PATH_BYTES - (limit == FILES_ENTRY_LIMIT    ? 0
                                      : limit == FILES_FOLDER_LIMIT ? PATH_RESERVE
                                                                    : 16 * PATH_RESERVE);
    uint32_t place = reserve(&kept_table->path_bytes, (uint32_t)length + 1, room);
    uint32_t number = place == UINT32_MAX ? 0 : reserve(&kept_table->entry_count, 1, limit) + 1;
    if (number) {
        memcpy(kept_table->paths + place, path, length);
        kept_table->entries[number].hash = hash;
        kept_table->entries[number].path = place;
    }
    return number;
}

/* An entry is whole before the index names it. One that loses the race for its place is unused. */
static uint32_t find_or_add(const char *path, size_t length, uint32_t limit)
{
    uint32_t hash = (uint32_t)hash_bytes(0, path, length), fresh = 0;
    for (uint32_t place = hash;; place++) {
        _Atomic uint32_t *slot = &kept_table->index[place % FILES_INDEX_SIZE];
        uint32_t number = atomic_load(slot);
        if (!number && !(fresh = fresh ?: new_entry(path, length, hash, limit)))
            return 0;
        if (!number && atomic_compare_exchange_strong(slot, &number, fresh))
            return fresh;
        const struct file_entry *entry = &kept_table->entries[number];
        const char *known = kept_table->paths + entry->path;
        if (entry->hash == hash && strncmp(known, path, length) == 0 && !known[length])
            return number;
    }
}

uint32_t file_named(char *path, size_t length, enum file_use use)
{
    /* What is hidden from the report should not crowd out what is not. */
    bool hidden = strncmp(path, "/proc/", 6) == 0 || strncmp(path, "/sys/", 5) == 0;
    uint32_t limit = path[0] != '/'     ? FILES_ENTRY_LIMIT
                     : hidden           ? FILES_NAMED_LIMIT / 8
                     : use == USE_STAT  ? FILES_NAMED_LIMIT / 4
                     : use == USE_WRITE ? FILES_WRITTEN_LIMIT
                                        : FILES_NAMED_LIMIT;
    uint32_t folder_limit = use == USE_STAT ? FILES_NAMED_LIMIT / 3 : FILES_FOLDER_LIMIT;
    uint32_t file = find_or_add(path, length, limit);
    if (!file && hidden)
        return path[1] == 'p' ? find_or_add("/proc/*", 7, FILES_ENTRY_LIMIT)
                              : find_or_add("/sys/*", 6, FILES_ENTRY_LIMIT);
    for (char *slash; !file && length > 1 && (slash = memrchr(path, '/', length - 1));) {
        slash[1] = '*';
        length = slash - path;
        file = find_or_add(path, length + 2, length ? folder_limit : FILES_ENTRY_LIMIT);
    }
    return file;
}

const char *file_name(uint32_t file)
{
    return kept_table->paths + kept_table->entries[file].path;
}

bool table_release(void)
{
    struct stat threads = {0};
    /* Another thread could be using it. The folder has a link for each, and two more. */
    if (!table || raw_syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &threads, 0) != 0 ||
        threads.st_nlink != 3)
        return false;
    table = NULL;
    return raw_syscall(SYS_munmap, kept_table, sizeof *kept_table) == 0;
}

static uint32_t find_tally(uint32_t file, uint32_t lane)
{
    struct file_entry *entry = &kept_table->entries[file];
    uint32_t first = atomic_load(&entry->first_tally), shared = first;
    for (uint32_t number = first; number; number = kept_table->tallies[number].next) {
        const struct file_tally *tally = &kept_table->tallies[number];
        if (tally->owner == owner && tally->lane == lane)
            return number;
        shared = tally->owner == owner ? number : shared;
    }
    /* With no room, the counts still go to the right file. Tally 0 is never read. */
    uint32_t number =
        reserve(&kept_table->tally_count, 1, first ? LANE_TALLY_LIMIT : FILES_TALLY_LIMIT) + 1;
    if (!number)
        return shared;
    struct file_tally *tally = &kept_table->tallies[number];
    tally->owner = owner;
    tally->lane = lane;
    tally->pid = own_pid;
    atomic_store(&tally->file, file);
    tally->next = first;
    while (!atomic_compare_exchange_weak(&entry->first_tally, &first, number))
        tally->next = first;
    return number;
}

_Atomic uint64_t *counts_of(uint32_t file)
{
    uint64_t *slot = &thread.cached[file % CACHED_FILES], cached = *slot;
    uint32_t tally = (uint32_t)cached >> 8, uses = cached & 0xff;
    if (cached >> 32 != file) {
        tally = find_tally(file, 0);
        uses = 0;
    } else if (uses == USES_BEFORE_OWN_TALLY) {
        thread.lane = thread.lane ?: 1 + atomic_fetch_add(&kept_table->lanes, 1) % LANE_COUNT;
        tally = find_tally(file, thread.lane);
    }
    if (uses <= USES_BEFORE_OWN_TALLY)
        *slot = (uint64_t)file << 32 | tally << 8 | (uses + 1);
    return kept_table->tallies[tally].counts;
}
