/*
 * Goes through a recording once, in the order of the file. It checks each record, takes perf's
 * own out, and hands on the kernel's in blocks.
 */
#pragma once

#include "perfdata/inflater.h"
#include "perfdata/layout.h"
#include "stream/order.h"

/* Room for the largest record, and little enough to stay in the cache on its way to the hooks. */
#define BLOCK_SIZE (64 << 10)

struct block {
    struct chunk *chunk;
    uint64_t earliest;      /* of its records' times */
    uint64_t rank;          /* as in the chunk */
    uint64_t previous_time; /* likewise */
    bool is_sorted;         /* likewise */
    uint64_t offset;
    uint32_t size; /* in the input; zero if it cannot be read again */
};

/* Start with only the first three set. */
struct scanner {
    struct input *input;
    struct description *description;
    struct layout layout;

    struct inflater *inflater; /* from the first compressed record on */
    uint64_t blocks;
    uint64_t previous_time;
    uint64_t first_time; /* the lowest but zero; zero while there is none */
    uint64_t last_time;
    uint64_t round_time;  /* `last_time` when the last round ended */
    uint64_t horizon;     /* no record that is still to come is from before this time */
    uint64_t lost;        /* by the LOST records */
    uint64_t lost_in_all; /* by the totals that perf writes at the end */
    bool has_samples;
    bool has_trace; /* of hardware, which is passed over */
    bool ended;
    bool torn;       /* it ended inside a record */
    uint64_t offset; /* of the record at which it ended */
};

void scanner_close(struct scanner *scanner);

/* The block's chunk is NULL if it has no records. After a failure it has those that came before. */
int scanner_next(struct scanner *scanner, struct block *block);

/* Gives a block the chunk that it had. */
int scanner_reload(struct scanner *scanner, struct block *block);
