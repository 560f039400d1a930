/* Compiled objects, kept between runs. Root loads what it finds here, so nobody else may write. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"

/* Creates the user's cache directory if need be. */
char *cache_directory(void);

/* An entry is one file: an object, and the names and a digest of the files that it came from. */
bool cache_fetch(const char *entry, struct buffer *object);
/* `started` is when compiling began, on CLOCK_REALTIME. */
void cache_store(const char *entry, const struct buffer *object, const string_list *inputs,
                 uint64_t started);
