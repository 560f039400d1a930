/* The flags that say where a recording goes, shared by the commands that write one. */
#pragma once

#include "cli/flags.h"
#include "stream/window.h"

struct rotation {
    bool enabled; /* with an empty extent, only SIGUSR2 starts a new file */
    struct extent every;
    uint64_t most_files; /* zero for no limit */
};

struct sink_options {
    const char *output;
    bool no_output;
    int compression_level; /* zero for none */
    struct extent keep_last;
    struct rotation rotation;
};

extern const struct flag sink_flags[];

/* Fails if flags contradict each other. */
int sink_options_check(const struct sink_options *options);
