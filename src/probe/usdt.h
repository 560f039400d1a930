/* The static probes that <sys/sdt.h> leaves in a binary's notes. */
#pragma once

#include "probe/binary.h"
#include "probe/fetch.h"

/* The texts last as long as the binary is open. */
struct usdt_note {
    uint64_t address;
    uint64_t semaphore; /* zero if it has none */
    const char *provider, *name, *operands;
};

typedef ARRAY(struct usdt_note) usdt_notes;

/* A probe has a note for each place where it was compiled in. These may be globs. Fails if none. */
int usdt_find(const struct binary *binary, const char *provider, const char *name,
              usdt_notes *found);

/* The notes that were found are in this order. */
int usdt_compare_names(const struct usdt_note *a, const struct usdt_note *b);

/* Appends arg1 to argN. */
void usdt_add_arguments(const struct binary *binary, const struct usdt_note *note,
                        variable_list *variables);
