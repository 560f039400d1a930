/* Text at the foot of a terminal that is drawn again and again, as for `.watch`. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"

#define ERASE_BELOW "\r\033[J"

/* A zeroed one shows nothing. */
struct view {
    struct buffer text;
    size_t rows; /* that it takes on the screen now */
};

/* Draws as much as fits, unless it is there already. The cursor has to be on an empty line. */
void view_draw(struct view *view, FILE *screen);
/* Leaves the cursor where the view began. */
void view_erase(struct view *view, FILE *screen);
