/* Small string helpers for names, which are matched in any letter case. */
#pragma once

#include "base/pool.h"
#include "base/text.h"

/* The caller frees it. */
char *lower_case(const char *name);
/* Either may be NULL, which equals only NULL. */
bool same_name(const char *a, const char *b);
/* Drops white space at both ends, in place. */
char *trim(char *string);

/* A map from names to non-zero numbers. A zeroed one is empty. */
struct name_map {
    struct pool names;
    struct map values;
};

/* 0 if the name is absent. */
uint32_t name_map_get(const struct name_map *map, const char *name);
void name_map_put(struct name_map *map, const char *name, uint32_t value);
void name_map_free(struct name_map *map);
