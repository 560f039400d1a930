#include "run/early_steps.h"

#include "run/runtimes.h"
#include "stream/decode.h"
#include "symbols/unwind.h"

void early_steps_take(struct hp_run *run, struct lookahead *lookahead, const struct chunk *chunk)
{
    AUTO_BUFFER struct buffer chain = {0};

    record_each (at, chunk->bytes, chunk->size) {
        const struct event *event =
            at->type == PERF_RECORD_SAMPLE ? event_set_owner(&run->events, at) : NULL;
        struct hp_sample sample;
        struct user_state user;

        if (event && event->unwound_registers && sample_decode(event, at, &sample) == 0 &&
            runtimes_have_young_stepper(run->runtimes, sample.pid) &&
            user_state_decode_arrived(event, &sample, &user))
            unwind(run->naming->symbolizer, lookahead_space(lookahead, sample.pid, sample.time),
                   &user, (struct chain){sample.chain, sample.chain_length}, &chain);
    }
}
