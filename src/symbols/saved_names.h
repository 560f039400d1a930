/* The names that a recording carries with it. */
#pragma once

#include "base/buffer.h"
#include "symbols/saved_format.h"

struct saved_names;

/* Takes over the contents of `section`. Fails if it is damaged. */
struct saved_names *saved_names_open(struct buffer *section);
void saved_names_free(struct saved_names *names);

/* NULL if there is none, or if `names` is NULL. */
const struct saved_place *saved_names_find(struct saved_names *names,
                                           const struct location *location);

/* Whether some address has had several names. `names` may be NULL. */
bool saved_names_have_versions(const struct saved_names *names);

/* Sets the symbol, the offset and the dso. Strings last as long as `names`. */
void saved_names_name(const struct saved_names *names, const struct saved_place *place,
                      const struct location *location, struct hp_frame *frame);
/* Appends a copy of `own` for each of the place's frames, with its source. */
void saved_names_source(const struct saved_names *names, const struct saved_place *place,
                        struct hp_frame own, bool with_lines, frame_list *frames);
bool saved_names_have_lines(const struct saved_names *names, const struct saved_place *place);
