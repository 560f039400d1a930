#include "stream/user_state.h"

#include "stream/cursor.h"
#include "stream/decode.h"

/* Of branch_sample_type, from Linux 6.8: one more word for each branch. */
#define BRANCH_COUNTERS (1ULL << 19)

static void skip_branches(struct cursor *cursor, uint64_t type)
{
    uint64_t count = cursor_u64(cursor);

    if (type & PERF_SAMPLE_BRANCH_HW_INDEX)
        cursor_u64(cursor);
    cursor_take(cursor, count, sizeof(struct perf_branch_entry));
    if (type & BRANCH_COUNTERS)
        cursor_take(cursor, count, sizeof(uint64_t));
}

/* Returns a cursor at what follows them. */
static struct cursor decode_registers(const struct perf_event_attr *attr, uint64_t register_mask,
                                      const struct hp_sample *sample, struct user_state *state)
{
    struct cursor cursor = {sample->rest, (const char *)record_after(sample->record), false};

    if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
        skip_branches(&cursor, attr->branch_sample_type);
    *state = (struct user_state){
        .time = sample->time, .register_mask = register_mask, .start = cursor.at};

    uint64_t abi = cursor_u64(&cursor);
    state->is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;
    if (abi != PERF_SAMPLE_REGS_ABI_NONE)
        state->registers =
            cursor_take(&cursor, __builtin_popcountll(register_mask), sizeof(uint64_t));
    return cursor;
}

static bool decode(const struct perf_event_attr *attr, uint64_t register_mask,
                   const struct hp_sample *sample, struct user_state *state)
{
    struct cursor cursor = decode_registers(attr, register_mask, sample, state);
    uint64_t room = cursor_u64(&cursor);
    state->stack = cursor_take(&cursor, room, 1);

    uint64_t filled = room ? cursor_u64(&cursor) : 0;
    state->stack_size = MIN(filled, room);
    state->is_full = filled >= room;
    state->end = cursor.at;
    return !cursor.overrun;
}

bool user_state_decode(const struct event *event, const struct hp_sample *sample,
                       struct user_state *state)
{
    return attr_copies_stack(&event->attr) &&
           decode(&event->attr, event->attr.sample_regs_user, sample, state) && state->registers;
}

bool user_state_register(const struct event *event, const struct hp_sample *sample, unsigned number,
                         uint64_t *value)
{
    uint64_t mask = event->attr.sample_regs_user, bit = 1ULL << number;
    struct user_state state;

    if (!(event->attr.sample_type & PERF_SAMPLE_REGS_USER) || !(mask & bit) ||
        decode_registers(&event->attr, mask, sample, &state).overrun || !state.registers ||
        state.is_32_bit)
        return false;
    *value = *user_state_slot(&state, number);
    return true;
}

bool user_state_decode_arrived(const struct event *event, const struct hp_sample *sample,
                               struct user_state *state)
{
    return decode(&event->attr, event->unwound_registers, sample, state);
}

bool user_state_decode_live(const struct event *event, const struct hp_sample *sample,
                            struct user_state *state)
{
    return event->unwound_registers
               ? user_state_decode_arrived(event, sample, state) && state->registers
               : user_state_decode(event, sample, state);
}

loose_u64 *user_state_slot(const struct user_state *state, unsigned number)
{
    return (loose_u64 *)state->registers +
           __builtin_popcountll(state->register_mask & ((1ULL << number) - 1));
}

struct record *user_state_replace(const struct hp_sample *sample, const struct user_state *state,
                                  struct buffer *chain)
{
    struct record *record = (struct record *)sample->record;
    size_t head_size = (const char *)sample->chain - (const char *)record;
    const char *between = (const char *)sample->chain + sample->chain_length * sizeof(uint64_t);
    size_t between_size = state->start - between;
    size_t tail_size = (const char *)record_after(record) - state->end;
    size_t rest = head_size + between_size + tail_size;
    size_t room = (UINT16_MAX - rest) / sizeof(uint64_t) * sizeof(uint64_t);

    /* The state takes two words or more, so the markers fit. */
    if (chain->size > room) {
        buffer_truncate(chain, room - CHAIN_TOO_DEEP * sizeof(uint64_t));
        chain_append_end(chain, CHAIN_TOO_DEEP);
    }
    if (rest + chain->size > record->size)
        record = memcpy(xzalloc(rest + chain->size), record, head_size);

    char *words = (char *)record + head_size;
    char *out = memmove(words + chain->size, between, between_size);
    memmove(out + between_size, state->end, tail_size);
    memcpy(words, buffer_text(chain), chain->size);
    ((loose_u64 *)words)[-1] = chain->size / sizeof(uint64_t);
    record->size = rest + chain->size;
    return record;
}

size_t user_state_trim(const struct event *event, const struct record *record, char *out)
{
    struct hp_sample sample;
    struct user_state state;

    if (sample_decode(event, record, &sample) ||
        !user_state_decode_arrived(event, &sample, &state) || state.is_full) {
        if (out)
            memcpy(out, record, record->size);
        return record->size;
    }

    /* One unused word stays, to tell that the stack has ended. The size that is filled follows. */
    size_t room = state.stack_size / sizeof(uint64_t) * sizeof(uint64_t) + sizeof(uint64_t);
    size_t head_size = state.stack - (const char *)record;
    const char *tail = state.end - sizeof(uint64_t);
    size_t tail_size = (const char *)record_after(record) - tail;

    if (out) {
        memcpy(mempcpy(out, record, head_size + room), tail, tail_size);
        ((loose_u64 *)(out + head_size))[-1] = room;
        ((struct record *)out)->size = head_size + room + tail_size;
    }
    return head_size + room + tail_size;
}
