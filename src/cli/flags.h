/* Command-line parsing and --help, both from one table. */
#pragma once

#include "base/memory.h"

struct flag {
    char letter; /* zero for none */
    const char *name;
    const char *argument; /* as --help calls it, in [] if it is optional; or NULL */
    const char *help;     /* NULL keeps it out of --help */
    /* `field` is `offset` bytes into the command's options. `text` is NULL without an argument. */
    /* A flag without this is refused, and its `help` says what to do instead. */
    int (*store)(void *field, const char *text);
    size_t offset;
};

/* Flags that --help shows under one heading. Both lists end with a zeroed entry. */
struct flag_group {
    const char *heading;
    const struct flag *flags;
    size_t offset; /* added to each flag's */
};

/* `argv` starts at the subcommand. Returns the index of the first operand, or -1. */
int flags_parse(const struct flag_group *groups, int argc, char **argv, void *options);
/* By its letter, or without one by its name. NULL if there is none. */
const struct flag *flags_find(const struct flag_group *groups, char letter, const char *name);
/* Whether the word after the flag is its value, when none is joined to it. */
bool flags_take_next(const struct flag *flag, const char *word);
void flags_print(const struct flag_group *groups);

int store_true(void *field, const char *text);  /* bool */
int store_text(void *field, const char *text);  /* const char * */
int store_time(void *field, const char *text);  /* uint64_t */
int store_size(void *field, const char *text);  /* uint64_t */
int store_count(void *field, const char *text); /* uint64_t, above zero */
