#include "base/map.h"

#include "base/hash.h"
#include "base/memory.h"

/* Mixing in the capacity keeps one map's order from clustering in another. */
static size_t home_of(const struct map *map, uint64_t key)
{
    return hash_mix(key + map->capacity) & (map->capacity - 1);
}

static struct map_entry *probe(const struct map *map, uint64_t key)
{
    size_t index = home_of(map, key);
    while (map->entries[index].value && map->entries[index].key != key)
        index = (index + 1) & (map->capacity - 1);
    return &map->entries[index];
}

static void grow(struct map *map)
{
    struct map old = *map;
    map->capacity = MAX(old.capacity * 2, 16);
    map->entries = xcalloc(map->capacity, sizeof *map->entries);
    MAP_FOR_EACH(entry, &old)
        *probe(map, entry->key) = *entry;
    free(old.entries);
}

/* Moves later entries back into the hole, so that no probe stops short of them. */
static void erase(struct map *map, size_t hole)
{
    size_t mask = map->capacity - 1;
    for (size_t next = (hole + 1) & mask; map->entries[next].value; next = (next + 1) & mask) {
        if (((next - home_of(map, map->entries[next].key)) & mask) >= ((next - hole) & mask)) {
            map->entries[hole] = map->entries[next];
            hole = next;
        }
    }
    map->entries[hole].value = 0;
    map->count--;
}

uint64_t map_get(const struct map *map, uint64_t key)
{
    return map->count ? probe(map, key)->value : 0;
}

void map_put(struct map *map, uint64_t key, uint64_t value)
{
    if (map->count * 4 >= map->capacity * 3)
        grow(map);
    struct map_entry *entry = probe(map, key);
    if (value) {
        map->count += !entry->value;
        *entry = (struct map_entry){key, value};
    } else if (entry->value) {
        erase(map, entry - map->entries);
    }
}

void map_add(struct map *map, uint64_t key, uint64_t amount)
{
    map_put(map, key, map_get(map, key) + amount);
}

void map_free(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}

const struct map_entry *map_next(const struct map *map, const struct map_entry *previous)
{
    for (size_t index = previous ? previous - map->entries + 1 : 0; index < map->capacity; index++)
        if (map->entries[index].value)
            return &map->entries[index];
    return NULL;
}
