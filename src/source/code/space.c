#include "source/code/space.h"

#include "base/file.h"

#include <string.h>

static size_t first_ending_after(const struct space *space, uint64_t address)
{
    return COUNT_LEADING(middle, space->mappings.count,
                         space->mappings.items[middle].end <= address);
}

const struct mapping *space_find(const struct space *space, uint64_t address)
{
    size_t index = first_ending_after(space, address);
    bool found = index < space->mappings.count && space->mappings.items[index].start <= address;
    return found ? &space->mappings.items[index] : NULL;
}

void space_map(struct space *space, struct mapping mapping)
{
    if (mapping.end <= mapping.start)
        return;
    ARRAY_RESERVE(space->mappings, space->mappings.count + 2);
    struct mapping *items = space->mappings.items, replacement[3];
    size_t first = first_ending_after(space, mapping.start), end = first, count = 0;
    while (end < space->mappings.count && items[end].start < mapping.end)
        end++;
    if (end > first && items[first].start < mapping.start) {
        replacement[count] = items[first];
        replacement[count++].end = mapping.start;
    }
    replacement[count++] = mapping;
    if (end > first && items[end - 1].end > mapping.end) {
        replacement[count] = items[end - 1];
        replacement[count].offset += mapping.end - items[end - 1].start;
        replacement[count++].start = mapping.end;
    }
    memmove(items + first + count, items + end, (space->mappings.count - end) * sizeof *items);
    memcpy(items + first, replacement, count * sizeof *items);
    space->mappings.count += count - (end - first);
}

void space_fill_from_proc(struct space *space, pid_t pid, struct modules *modules)
{
    AUTO_TEXT struct text maps = {0};
    if (!process_read(&maps, "/proc/%d/maps", pid))
        return;
    /* start-end rwxp offset device inode path */
    for (char *rest = maps.bytes, *at; (at = strsep(&rest, "\n")) && *at;) {
        struct mapping mapping = {.start = strtoull(at, &at, 16)};
        mapping.end = strtoull(at + 1, &at, 16);
        if (strlen(at) < 6 || at[3] != 'x')
            continue;
        const struct mapping *known =
            space_find(space, mapping.end - 1) ?: space_find(space, mapping.start);
        mapping.offset = strtoull(at + 5, &at, 16);
        struct mapped_file file = {.inode = strtoull(strchrnul(at + 1, ' '), &at, 10)};
        file.path = at + strspn(at, " ");
        if (!known || known->module->kind == REC__MODULE__KIND__ANONYMOUS) {
            mapping.module = modules_find(modules, pid, &file);
            space_map(space, mapping);
        }
    }
}
