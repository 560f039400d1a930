/* The stacks that a recording's kernel hooks send, from their arrival until they have names. */
#pragma once

#include "bpf/kernel/tutor.h"
#include "run/lookahead.h"
#include "run/naming.h"
#include "run/runtime_walks.h"
#include "run/runtimes.h"
#include "run/sink.h"
#include "stream/rides.h"
#include "stream/sent_stacks.h"

/* The first four members are set by the owner, and the rest start as zeros. */
struct hook_stacks {
    struct naming *naming;
    struct sink *sink;
    struct lookahead *lookahead;
    struct tutor *tutor;
    struct runtimes *runtimes;
    struct sent_stacks sent;
    struct rides rides;
    struct buffer chain, walked;
};

/* Whether some program in the kernel takes stacks. */
static inline bool hook_stacks_are_sent(const struct hook_stacks *stacks)
{
    return stacks->tutor && tutor_is_open(stacks->tutor);
}

/* Leaves it empty. */
void hook_stacks_free(struct hook_stacks *stacks);

/* Offers the modules what has been mapped, and tells the kernel whose stacks they step through. */
void hook_stacks_attach_runtimes(struct hook_stacks *stacks);

/* Comes for each chunk as soon as it is captured, so that the kernel need not wait for the stream.
 */
void hook_stacks_arrive(struct hook_stacks *stacks, const struct chunk *chunk);
/* When the stream has come to a stack's record. */
void hook_stacks_take(struct hook_stacks *stacks, const struct hp_stack_record *record);
/* Names a stack that the stream has yet to come to, if it has arrived. */
void hook_stacks_take_early(struct hook_stacks *stacks, uint64_t id);
/* The chain that a sample's rider has found, which is valid until the next call; or none. */
struct chain hook_stacks_of_sample(struct hook_stacks *stacks, int tid, enum hp_rider_kind kind);
