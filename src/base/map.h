/* A hash map from integers to non-zero integers. A zeroed one is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_entry {
    uint64_t key, value;
};

struct map {
    struct map_entry *entries;
    size_t count, capacity;
};

/* 0 if the key is absent. */
uint64_t map_get(const struct map *map, uint64_t key);
/* A value of 0 removes the key. */
void map_put(struct map *map, uint64_t key, uint64_t value);
void map_add(struct map *map, uint64_t key, uint64_t amount);
void map_free(struct map *map);

/* The next entry in no particular order, or NULL. Start with NULL. */
const struct map_entry *map_next(const struct map *map, const struct map_entry *previous);

#define MAP_FOR_EACH(entry, map)                                                                   \
    for (const struct map_entry *(entry) = map_next(map, NULL); entry;                             \
         (entry) = map_next(map, entry))

static inline uint64_t map_pair(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

static inline void *map_get_pointer(const struct map *map, uint64_t key)
{
    return (void *)(uintptr_t)map_get(map, key);
}

static inline void map_put_pointer(struct map *map, uint64_t key, const void *pointer)
{
    map_put(map, key, (uintptr_t)pointer);
}
