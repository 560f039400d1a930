#include "stream/user_state.h"

#include "stream/cursor.h"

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

bool user_state_decode(const struct event *event, const struct hp_sample *sample,
                       struct user_state *state)
{
    const uint64_t needed = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    const struct perf_event_attr *attr = &event->attr;

    if ((attr->sample_type & needed) != needed)
        return false;

    struct cursor cursor = {sample->rest, (const char *)record_after(sample->record), false};
    if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
        skip_branches(&cursor, attr->branch_sample_type);

    uint64_t abi = cursor_u64(&cursor);
    if (abi == PERF_SAMPLE_REGS_ABI_NONE)
        return false;
    state->is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;
    state->register_mask = attr->sample_regs_user;
    state->registers =
        cursor_take(&cursor, __builtin_popcountll(state->register_mask), sizeof(uint64_t));

    uint64_t room = cursor_u64(&cursor);
    state->stack = cursor_take(&cursor, room, 1);

    uint64_t filled = room ? cursor_u64(&cursor) : 0;
    state->stack_size = MIN(filled, room);
    return !cursor.overrun;
}
