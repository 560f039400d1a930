/* A bar on stderr, once work has taken long enough to want one. */
#pragma once

#include "base/ctypes.h"

/* Has no effect unless stderr is a terminal. */
void progress_start(void);
void progress_show(uint64_t done, uint64_t total);
/* Takes the bar away before other text is written. If that leaves its line open, it stays away. */
void progress_make_way(int fd, const char *text, size_t size);
void progress_end(void);
