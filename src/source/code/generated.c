#include "source/code/generated.h"

#include "base/clock.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define ADDRESS_LIMIT 30000
/* A map can be tens of megabytes, and is read for at most one part in this many of the time. */
#define REST_FACTOR 1000

struct named_address {
    uint64_t address;
    uint32_t location;
    char *name;
};

typedef ARRAY(struct named_address) named_addresses;

struct location generated_locate(struct code *code, struct generated_code *generated,
                                 struct module *module, uint64_t address)
{
    struct location location = code_locate(code, module, 0);
    if (!map_get(&generated->locations, address) && generated->locations.count < ADDRESS_LIMIT)
        map_put(&generated->locations, address, code_add_location(code, module));
    location.number = (uint32_t)map_get(&generated->locations, address) ?: location.number;
    return location;
}

static FILE *open_map(pid_t pid, int64_t since)
{
    AUTO_FREE char *path = xasprintf("/tmp/perf-%d.map", pid);
    struct stat file;
    /* Anyone can make a file there. File times lag the clock by up to a tick. */
    if (lstat(path, &file) < 0 || !S_ISREG(file.st_mode) || file.st_uid != geteuid() ||
        modified_ns(&file) < since - SECOND)
        return NULL;
    return fopen(path, "re");
}

static int compare_addresses(const void *a, const void *b)
{
    return COMPARE(((const struct named_address *)a)->address,
                   ((const struct named_address *)b)->address);
}

/* Each line is a start and a size in hexadecimal, and a name. A later line wins. */
static void read_names(FILE *map, named_addresses *addresses)
{
    AUTO_FREE char *line = NULL;
    for (size_t room = 0; getline(&line, &room, map) > 0 && strchr(line, '\n');) {
        char *at = line;
        uint64_t start = strtoull(at, &at, 16), size = strtoull(at, &at, 16);
        size_t low =
            COUNT_LEADING(middle, addresses->count, addresses->items[middle].address < start);
        at += strspn(at, " \t");
        for (; low < addresses->count && addresses->items[low].address - start < size; low++) {
            free(addresses->items[low].name);
            addresses->items[low].name = xstrndup(at, strcspn(at, "\r\n"));
        }
    }
}

void generated_name(struct code *code, struct generated_code *generated, pid_t pid, int64_t since,
                    bool last)
{
    int64_t start = clock_now();
    FILE *map = generated->locations.count && (last || start >= generated->next_look)
                    ? open_map(pid, since)
                    : NULL;
    if (!map)
        return;
    named_addresses addresses = {0};
    MAP_FOR_EACH(entry, &generated->locations)
        ARRAY_PUSH(addresses, {entry->key, (uint32_t)entry->value, NULL});
    ARRAY_SORT(addresses, compare_addresses);
    read_names(map, &addresses);
    fclose(map);

    ARRAY(uint32_t) locations = {0}, functions = {0};
    ARRAY_FOR_EACH(named, addresses) {
        uint32_t function =
            named->name && *named->name ? code_generated_function(code, named->name) : 0;
        if (function && function != map_get(&generated->functions, named->location)) {
            map_put(&generated->functions, named->location, function);
            ARRAY_PUSH(locations, named->location);
            ARRAY_PUSH(functions, function);
        }
        free(named->name);
    }
    Rec__Names record = REC__NAMES__INIT;
    RECORD_LIST(record, locations, locations);
    RECORD_LIST(record, functions, functions);
    code_write_locations(code);
    if (locations.count)
        record_write(code->writer, &record.base);
    ARRAY_FREE(locations);
    ARRAY_FREE(functions);
    ARRAY_FREE(addresses);
    generated->next_look = start + (clock_now() - start) * REST_FACTOR;
}

void generated_free(struct generated_code *generated)
{
    map_free(&generated->locations);
    map_free(&generated->functions);
}
