#include "agent/exact/regions.h"

#include "agent/exact/image.h"
#include "agent/exact/support.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#define REGION_LIMIT (1U << 17)
#define READ_SIZE 4096

/* Sorted and disjoint. It is filled from /proc when an address is missing. */
static struct region *regions;
static size_t region_count;

bool regions_start(void)
{
    image->mapping_count = image->path_bytes = 1;
    regions = reserve_table(REGION_LIMIT * sizeof *regions);
    return regions;
}

static size_t index_reaching(uint64_t address)
{
    size_t first = 0;
    for (size_t count = region_count; count > 0;) {
        size_t half = count / 2;
        bool beyond = regions[first + half].end <= address;
        first += beyond ? half + 1 : 0;
        count = beyond ? count - half - 1 : half;
    }
    return first;
}

static bool insert(size_t index, struct region region)
{
    if (region_count == REGION_LIMIT)
        return false;
    for (size_t i = region_count++; i > index; i--)
        regions[i] = regions[i - 1];
    regions[index] = region;
    return true;
}

void regions_forget(uint64_t start, uint64_t end, void (*visit)(uint64_t start, uint64_t end))
{
    size_t index = index_reaching(start);
    while (index < region_count && regions[index].start < end) {
        struct region *region = &regions[index], above = *region;
        above.start = end;
        bool keeps_below = region->start < start;
        bool keeps_above = end < above.end && insert(index + 1, above);
        visit(MAX(region->start, start), keeps_above ? end : above.end);
        if (keeps_below) {
            region->end = start;
            index++;
        } else {
            memmove(region, region + 1, (--region_count - index) * sizeof *region);
        }
    }
}

static uint64_t read_number(const char **at, unsigned base)
{
    uint64_t value = 0;
    for (; (**at >= '0' && **at <= '9') || (**at >= 'a' && **at <= 'f'); ++*at)
        value = value * base + (**at <= '9' ? **at - '0' : **at - 'a' + 10);
    *at += **at != '\0';
    return value;
}

/* `at` is the rest of a line of /proc/self/maps: "offset major:minor inode path". */
static uint32_t add_mapping(uint64_t start, const char *at)
{
    struct exact_mapping mapping = {start, read_number(&at, 16), 0, image->path_bytes};
    read_number(&at, 16);
    read_number(&at, 16);
    mapping.inode = read_number(&at, 10);
    while (*at == ' ')
        at++;
    size_t size = strlen(at) + 1;
    if (size == 1 || image->mapping_count == EXACT_MAPPING_LIMIT ||
        image->path_bytes + size >= EXACT_PATH_BYTES)
        return 0;
    memcpy(image->paths + mapping.path, at, size);
    image->path_bytes += (uint32_t)size;
    image->mappings[image->mapping_count] = mapping;
    return image->mapping_count++;
}

/* Learns the first part of the line's range that is not known, or the part around `wanted`. Gives
 * the end of the range. */
static uint64_t learn_line(const char *at, uint64_t wanted, bool *executable)
{
    uint64_t start = read_number(&at, 16), end = read_number(&at, 16);
    bool holds_wanted = start <= wanted && wanted < end;
    if (strlen(at) < 5 || at[2] != 'x')
        return end;
    *executable |= holds_wanted;
    uint64_t inside = holds_wanted ? wanted : start;
    size_t index = index_reaching(inside);
    if (index < region_count && regions[index].start <= inside)
        return end;
    insert(index,
           (struct region){.start = MAX(start, index ? regions[index - 1].end : 0),
                           .end = MIN(end, index < region_count ? regions[index].start : end),
                           .mapping = add_mapping(start, at + 5),
                           .readable = at[0] == 'r',
                           .may_change = at[1] == 'w' || at[3] == 's'});
    return end;
}

/* Reads no further than it must: new mappings come early, and the kernel is slow to list them. */
static enum region_answer learn(uint64_t wanted)
{
    static char part[READ_SIZE], line[PATH_MAX + 128];
    /* Once the first thread has ended, /proc/self shows no memory. */
    long file = raw_syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    long got = file;
    size_t length = 0;
    uint64_t reached = 0;
    bool executable = false;
    while (file >= 0 && reached <= wanted &&
           (got = raw_syscall(SYS_read, file, part, sizeof part)) > 0) {
        for (long i = 0; i < got; i++) {
            if (part[i] != '\n') {
                line[length] = part[i];
                length += length < sizeof line - 1;
                continue;
            }
            line[length] = '\0';
            length = 0;
            reached = learn_line(line, wanted, &executable);
        }
    }
    if (file >= 0)
        raw_syscall(SYS_close, file);
    return executable || got < 0 || !reached ? REGION_UNKNOWN : REGION_NOT_EXECUTABLE;
}

static bool look_up(uint64_t address, struct region *found)
{
    size_t index = index_reaching(address);
    if (index == region_count || regions[index].start > address)
        return false;
    *found = regions[index];
    return true;
}

enum region_answer regions_find(uint64_t address, struct region *found)
{
    if (look_up(address, found))
        return REGION_FOUND;
    enum region_answer otherwise = learn(address);
    return look_up(address, found) ? REGION_FOUND : otherwise;
}
