/* Names for addresses. A binary is read when an address in it is first asked about. */
#pragma once

#include "stream/mappings.h"
#include "symbols/frame.h"

/* An address, tied to what was mapped there at the time: it can be named at any later time. */
struct location {
    uint64_t address;
    uint64_t file_offset;
    const struct dso *dso; /* NULL where nothing is known to be mapped */
    bool kernel;
    bool is_return_address; /* so the call, and its function, lie just before it */
};

/* `space` may be NULL. */
struct location location_in(const struct space *space, uint64_t address, bool kernel);

struct symbolizer;

/* Read when the first name is asked for, so a command may fill it in late. */
struct symbol_sources {
    const struct dso_set *dsos;
    const char *symfs; /* a directory that stands for the recorded machine's root; may be NULL */
    const char *arch;  /* of the recorded machine, as in `uname -m` */
    bool live;         /* the recorded kernel and processes are the running ones */
};

struct symbolizer *symbolizer_new(const struct symbol_sources *sources);
void symbolizer_free(struct symbolizer *symbolizer);
struct hp_frame symbolizer_name(struct symbolizer *symbolizer, const struct location *location);
