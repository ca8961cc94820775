#include "metric/names.h"

#include <string.h>

char *lower_case(const char *name)
{
    char *lower = xstrdup(name);
    for (char *at = lower; *at; at++)
        if (*at >= 'A' && *at <= 'Z')
            *at += 'a' - 'A';
    return lower;
}

bool same_name(const char *a, const char *b)
{
    return a && b ? strcasecmp(a, b) == 0 : a == b;
}

char *trim(char *string)
{
    static const char space[] = " \t\r\n";
    string += strspn(string, space);
    for (size_t length = strlen(string); length && strchr(space, string[length - 1]);)
        string[--length] = '\0';
    return string;
}

uint32_t name_map_get(const struct name_map *map, const char *name)
{
    AUTO_FREE char *lower = lower_case(name);
    uint32_t number;
    return pool_find(&map->names, lower, &number) ? (uint32_t)map_get(&map->values, number) : 0;
}

void name_map_put(struct name_map *map, const char *name, uint32_t value)
{
    AUTO_FREE char *lower = lower_case(name);
    map_put(&map->values, pool_add(&map->names, lower), value);
}

void name_map_free(struct name_map *map)
{
    pool_free(&map->names);
    map_free(&map->values);
}
