/* Allocation that cannot fail, scope-bound clean-up, and a growable array. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/ctypes.h"
#include "base/error.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define ALIGN_UP(size, unit) (((size) + (unit)-1) / (unit) * (unit))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
/* -1, 0 or 1, for qsort. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define NEVER_NULL __attribute__((returns_nonnull))

void *xzalloc(size_t size) NEVER_NULL;
void *xrealloc(void *memory, size_t size) NEVER_NULL;
char *xstrdup(const char *text) NEVER_NULL;
char *xstrndup(const char *text, size_t length) NEVER_NULL;
char *xformat(const char *format, ...) PRINTF_LIKE(1) NEVER_NULL;

void free_indirect(void *pointer_to_pointer);
#define AUTO_FREE __attribute__((cleanup(free_indirect)))

/* A zeroed ARRAY is empty. Pushing moves the items. */
#define ARRAY(type)      \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

/* Returns `items` with room for at least `wanted` of them. */
void *array_grow(void *items, size_t *capacity, size_t wanted, size_t item_size) NEVER_NULL;

#define array_reserve(array, wanted)                                           \
    ((array)->items = array_grow((array)->items, &(array)->capacity, (wanted), \
                                 sizeof(typeof(*(array)->items))))

#define array_push(array, ...)                           \
    do {                                                 \
        typeof(*(array)->items) pushed_ = (__VA_ARGS__); \
        array_reserve(array, (array)->count + 1);        \
        (array)->items[(array)->count++] = pushed_;      \
    } while (0)

#define array_each(item, array)                          \
    for (typeof(*(array)->items) *item = (array)->items; \
         item && item < (array)->items + (array)->count; item++)

#define array_sort(array, compare)                                                           \
    do {                                                                                     \
        if ((array)->count > 1)                                                              \
            qsort((array)->items, (array)->count, sizeof(typeof(*(array)->items)), compare); \
    } while (0)

/* Binary search: how many items pass `test`, where all that pass come before all that do not. */
#define array_partition(item, array, test)                                  \
    ({                                                                      \
        size_t low_ = 0, high_ = (array)->count;                            \
        while (low_ < high_) {                                              \
            size_t middle_ = low_ + (high_ - low_) / 2;                     \
            const typeof(*(array)->items) *item = &(array)->items[middle_]; \
            if (test)                                                       \
                low_ = middle_ + 1;                                         \
            else                                                            \
                high_ = middle_;                                            \
        }                                                                   \
        low_;                                                               \
    })

#define array_remove_first(array) \
    memmove((array)->items, (array)->items + 1, --(array)->count * sizeof(typeof(*(array)->items)))

/* Removes the items that equal `value`, and keeps the order of the rest. */
#define array_remove(array, value)                \
    do {                                          \
        size_t kept_ = 0;                         \
        array_each (item_, array) {               \
            if (*item_ != (value))                \
                (array)->items[kept_++] = *item_; \
        }                                         \
        (array)->count = kept_;                   \
    } while (0)

#define array_free(array) \
    (free((array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)

#define AUTO_ARRAY AUTO_FREE /* the items are an ARRAY's first member */

typedef ARRAY(int) int_list;
typedef ARRAY(char *) string_list;

bool int_list_has(const int_list *list, int value);
void int_list_sort(int_list *list);

/* Frees the strings too. */
void string_list_free(string_list *list);
#define AUTO_STRINGS __attribute__((cleanup(string_list_free)))
