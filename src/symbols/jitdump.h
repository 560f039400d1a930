/* Reads a jitdump file, in which a runtime says what code it has put where, and when. */
#pragma once

#include <stdio.h>

#include "symbols/code_table.h"

/* Starts zeroed, but for `ignores_times`. */
struct jitdump {
    struct code_table codes;
    bool ignores_times; /* they are on another clock than the samples' */
    off_t position;     /* of the first record that has not been read */
};

/* Takes in the records that are whole and new. The file may be `size` bytes of anything. */
void jitdump_read(struct jitdump *dump, FILE *file, off_t size);
