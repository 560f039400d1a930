/*
 * Reads an input from its first compressed record on, and gives the records that it would have
 * held uncompressed. The payloads form one zstd stream, cut anywhere.
 */
#pragma once

#include "perfdata/input.h"

#define INFLATED_LIMIT (256 << 20) /* for one compressed record */

struct inflater;

struct inflater *inflater_new(struct input *input);
void inflater_free(struct inflater *inflater);

/* Returns the size of the whole records read, 0 at the end, or -1. `room` is 64 KiB or more. */
long inflater_read(struct inflater *inflater, char *records, size_t room);

/* Of the record in the input that was last begun. */
uint64_t inflater_offset(const struct inflater *inflater);
/* At the end: whether that came inside a record, compressed or not. */
bool inflater_is_torn(const struct inflater *inflater);
