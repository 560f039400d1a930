/*
 * An ARRAY as a binary heap, whose first item precedes all the others. These are macros so that
 * `precedes`, which takes two pointers to items, is inlined.
 */
#pragma once

#include "base/memory.h"

#define heap_push(heap, item, precedes)                                                       \
    do {                                                                                      \
        size_t at_ = (heap)->count;                                                           \
        array_push(heap, item);                                                               \
        const typeof(*(heap)->items) rising_ = (heap)->items[at_];                            \
        for (; at_ && precedes(&rising_, &(heap)->items[(at_ - 1) / 2]); at_ = (at_ - 1) / 2) \
            (heap)->items[at_] = (heap)->items[(at_ - 1) / 2];                                \
        (heap)->items[at_] = rising_;                                                         \
    } while (0)

/* Restores the order after the first item has changed. */
#define heap_update_first(heap, precedes)                                                \
    do {                                                                                 \
        typeof(*(heap)->items) *all_ = (heap)->items;                                    \
        const typeof(*(heap)->items) sinking_ = all_[0];                                 \
        size_t count_ = (heap)->count, at_ = 0;                                          \
        for (size_t child_ = 1; child_ < count_; at_ = child_, child_ = 2 * at_ + 1) {   \
            child_ += child_ + 1 < count_ && precedes(&all_[child_ + 1], &all_[child_]); \
            if (!precedes(&all_[child_], &sinking_))                                     \
                break;                                                                   \
            all_[at_] = all_[child_];                                                    \
        }                                                                                \
        all_[at_] = sinking_;                                                            \
    } while (0)

#define heap_remove_first(heap, precedes)                  \
    do {                                                   \
        (heap)->items[0] = (heap)->items[--(heap)->count]; \
        heap_update_first(heap, precedes);                 \
    } while (0)
