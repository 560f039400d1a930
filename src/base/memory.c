#include "base/memory.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void *checked(void *memory)
{
    if (!memory) {
        fputs("hookperf: out of memory\n", stderr);
        _exit(EXIT_CANNOT_RUN);
    }
    return memory;
}

void *xzalloc(size_t size)
{
    return checked(calloc(1, MAX(size, 1)));
}

void *xrealloc(void *memory, size_t size)
{
    return checked(realloc(memory, MAX(size, 1)));
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xstrndup(const char *text, size_t length)
{
    return checked(strndup(text, length));
}

char *xformat(const char *format, ...)
{
    char *text;
    int length;

    WITH_ARGUMENTS(format, length = vasprintf(&text, format, arguments));
    return checked(length < 0 ? NULL : text);
}

void free_indirect(void *pointer_to_pointer)
{
    free(*(void **)pointer_to_pointer);
}

void *array_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    if (items && wanted <= *capacity)
        return items;
    *capacity = MAX(MAX(wanted, 4), *capacity * 2);
    return checked(reallocarray(items, *capacity, item_size));
}

bool int_list_has(const int_list *list, int value)
{
    array_each (item, list) {
        if (*item == value)
            return true;
    }
    return false;
}

static int compare_ints(const void *a, const void *b)
{
    return COMPARE(*(const int *)a, *(const int *)b);
}

void int_list_sort(int_list *list)
{
    array_sort(list, compare_ints);
}

void string_list_free(string_list *list)
{
    array_each (text, list)
        free(*text);
    array_free(list);
}
