/*
 * A tool's long flag may be both hookperf's and one of its own options, and only running its top
 * level tells. So such a flag is withheld until hookperf needs it, and an option may claim it
 * first.
 */
#pragma once

#include "base/memory.h"

/* In the order in which a run gets there. */
enum flag_need {
    NEEDED_FOR_SCRIPTS, /* before any can claim it, so it is reserved */
    NEEDED_FOR_EVENTS,
    NEEDED_TO_START,
};

struct shared_flag {
    const char *word; /* --NAME or --NAME=VALUE, which is also one of the command line's words */
    char letter;      /* of hookperf's flag; zero for none */
    enum flag_need need;
    bool lacks_value; /* that it needs as hookperf's */
    bool is_claimed;
};

/* A zeroed one has no flags. */
struct shared_flags {
    ARRAY(struct shared_flag) list;
    enum flag_need reached;
    /* Reads the command line again, now that more of it is hookperf's. */
    int (*parse_again)(void *context);
    void *context;
};

/* The words that are hookperf's so far, and a NULL. The caller frees only the list. */
string_list shared_flags_filter(const struct shared_flags *flags, char **argv);
/* Whether hookperf has yet to get any that it needs at that point. */
bool shared_flags_withhold(const struct shared_flags *flags, enum flag_need need);
/* Gives hookperf those that it needs at that point, unless they are claimed. */
int shared_flags_release(struct shared_flags *flags, enum flag_need need);
/* `flag` is --NAME. `word` gets the last such flag that was given, or NULL. */
int shared_flags_claim(struct shared_flags *flags, const char *flag, const char **word);
