/* Growable typed arrays. A zeroed one is empty; growing moves the items. */
#pragma once

#include "base/memory.h"

#include <stddef.h>

#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses): a type */                              \
        size_t count, capacity;                                                                    \
    }

void *array_grow(void *items, size_t *capacity, size_t needed, size_t item_size) NEVER_NULL;

#define ARRAY_RESERVE(array, needed)                                                               \
    ((array).items =                                                                               \
         (array).items && (needed) <= (array).capacity                                             \
             ? (array).items                                                                       \
             : array_grow((array).items, &(array).capacity, needed, sizeof *(array).items))

/* Appends a value and gives its address. */
#define ARRAY_PUSH(array, ...)                                                                     \
    ({                                                                                             \
        __typeof__(*(array).items) pushed_ = __VA_ARGS__;                                          \
        ARRAY_RESERVE(array, (array).count + 1);                                                   \
        (array).items[(array).count] = pushed_;                                                    \
        &(array).items[(array).count++];                                                           \
    })

/* Fills the hole with the last item. */
#define ARRAY_REMOVE_UNORDERED(array, index) ((array).items[index] = (array).items[--(array).count])

#define ARRAY_FOR_EACH(item, array)                                                                \
    for (__typeof__(*(array).items) *(item) = (array).items;                                       \
         (item) && (item) < (array).items + (array).count; (item)++)

#define ARRAY_SORT(array, compare)                                                                 \
    ((array).count > 1 ? qsort((array).items, (array).count, sizeof *(array).items, compare)       \
                       : (void)0)

/* Binary search: how many of `count` sorted items come first, by a condition on item `index`. */
#define COUNT_LEADING(index, count, condition)                                                     \
    ({                                                                                             \
        size_t low_ = 0, high_ = (count);                                                          \
        while (low_ < high_) {                                                                     \
            size_t(index) = (low_ + high_) / 2;                                                    \
            if (condition)                                                                         \
                low_ = (index) + 1;                                                                \
            else                                                                                   \
                high_ = (index);                                                                   \
        }                                                                                          \
        low_;                                                                                      \
    })

#define ARRAY_FREE(array)                                                                          \
    (free((array).items), (array).items = NULL, (array).count = (array).capacity = 0)
