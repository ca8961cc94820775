/* Keeps one copy of each string and numbers them from 0. A zeroed pool is empty. */
#pragma once

#include "base/array.h"
#include "base/map.h"

#include <stdbool.h>

struct pool {
    ARRAY(char *) strings;
    struct map numbers;
};

uint32_t pool_add(struct pool *pool, const char *string);
bool pool_find(const struct pool *pool, const char *string, uint32_t *number);
void pool_free(struct pool *pool);

/* The pool's copy, valid until the pool is freed. */
static inline const char *pool_keep(struct pool *pool, const char *string)
{
    uint32_t number = pool_add(pool, string);
    return pool->strings.items[number];
}
