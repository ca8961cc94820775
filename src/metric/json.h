#pragma once

#include <jansson.h>

#define AUTO_JSON __attribute__((cleanup(json_decrefp)))

/* Visits nothing if `array` is NULL or no array. */
#define JSON_FOR_EACH(item, array)                                                                 \
    for (size_t item##_index = 0; ((item) = json_array_get(array, item##_index)); item##_index++)

/* NULL if the key is absent or its value is no string. */
static inline const char *json_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}
