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

/* A probe has a note for each place where it was compiled in. Fails if there is none. */
int usdt_find(const struct binary *binary, const char *provider, const char *name,
              usdt_notes *found);

/* Appends arg1 to argN. */
void usdt_add_arguments(const struct binary *binary, const struct usdt_note *note,
                        variable_list *variables);
