#include "base/pool.h"

#include "base/hash.h"

#include <string.h>

/* Gives the string's number plus one, or 0 and the key that it should get. */
static uint64_t search(const struct pool *pool, const char *string, uint64_t *key)
{
    for (*key = hash_string(0, string);; ++*key) {
        uint64_t found = map_get(&pool->numbers, *key);
        if (!found || strcmp(pool->strings.items[found - 1], string) == 0)
            return found;
    }
}

uint32_t pool_add(struct pool *pool, const char *string)
{
    uint64_t key;
    uint64_t found = search(pool, string, &key);
    if (!found) {
        ARRAY_PUSH(pool->strings, xstrdup(string));
        found = pool->strings.count;
        map_put(&pool->numbers, key, found);
    }
    return (uint32_t)(found - 1);
}

bool pool_find(const struct pool *pool, const char *string, uint32_t *number)
{
    uint64_t key;
    uint64_t found = search(pool, string, &key);
    if (found)
        *number = (uint32_t)(found - 1);
    return found;
}

void pool_free(struct pool *pool)
{
    ARRAY_FOR_EACH(string, pool->strings)
        free(*string);
    ARRAY_FREE(pool->strings);
    map_free(&pool->numbers);
}
