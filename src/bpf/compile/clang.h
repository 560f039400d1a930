/* Running clang. Its outputs are anonymous files, so an interrupted run leaves nothing behind. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"

/* $CLANG, or else the one on PATH. */
const char *clang_name(void);

/* Compiles in `directory`. `inputs` gets the name of each file that was read. */
int clang_run(const char *directory, const string_list *arguments, struct buffer *object,
              string_list *inputs);
