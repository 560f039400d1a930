#include "stream/probe_samples.h"

#include "base/arch.h"
#include "base/clock.h"
#include "stream/decode.h"
#include "stream/user_state.h"

#define WORD sizeof(uint64_t)
#define EXACT_IN_LUA ((1ULL << 53) - 1)

static uint32_t u32_at(const void *bytes, size_t offset)
{
    uint32_t value;

    memcpy(&value, (const char *)bytes + offset, sizeof(value));
    return value;
}

static void set_u32(void *bytes, size_t offset, uint32_t value)
{
    memcpy((char *)bytes + offset, &value, sizeof(value));
}

/* Go moves a stack to let it grow, but a call keeps its distance from the top. */
static uint64_t call_of(const struct probe_layout *layout, const struct site_layout *site,
                        const uint8_t *raw)
{
    uint64_t position = member_get(raw, (int)layout->call, 0) + site->stack_offset;
    uint64_t goroutine = member_get(raw, (int)layout->goroutine, 0);
    uint64_t depth = member_get(raw, (int)layout->stack_top, 0) - position;

    return goroutine ? hash_mix(hash_mix(0, goroutine), depth) & EXACT_IN_LUA : position;
}

static uint64_t caller_of(const struct probe_layout *layout, const uint8_t *raw)
{
    return member_get(raw, (int)layout->caller, 0) & arch_registers(ARCH_NAME)->code_mask;
}

/* After a pointer that it cannot read, the kernel leaves the bytes of an earlier sample. */
static bool has_head(const struct string_layout *string, const uint8_t *raw)
{
    for (unsigned i = 0; i < string->pointer_count; i++) {
        if (!member_get(raw, (int)(string->head + STRING_HEAD_SIZE + i * WORD), 0))
            return false;
    }
    return string->head;
}

/* A string that is too long gets no room of its own, and takes that of the strings after it. */
static void append_string(struct buffer *out, size_t start, const struct string_layout *string,
                          const struct hp_sample *sample)
{
    uint32_t place = u32_at(sample->raw, string->field);
    size_t offset = MIN(place & UINT16_MAX, (uint32_t)sample->raw_size);
    const char *text = (const char *)sample->raw + offset;
    const char *head = (const char *)sample->raw + string->head;
    size_t size = MIN(place >> 16, sample->raw_size - offset);
    size_t head_length = has_head(string, sample->raw) ? strnlen(head, STRING_HEAD_SIZE - 1) : 0;

    if (head_length > strnlen(text, size))
        text = head, size = head_length + 1;
    /* With no room even for a NUL, it is one that could not be read. */
    if (string->head && !has_head(string, sample->raw))
        size = 0;
    if (string->longest)
        size = MIN(size, string->longest + 1UL);
    set_u32(out->bytes + start, string->field, size << 16 | (out->size - start));
    buffer_append(out, text, size);
    if (size)
        out->bytes[out->size - 1] = '\0';
}

static void append_raw(struct buffer *out, const struct probe_layout *layout,
                       const struct hp_sample *sample)
{
    size_t start = out->size + sizeof(uint32_t);

    buffer_append_u32(out, 0);
    buffer_append(out, sample->raw, layout->shown_size);
    array_each (string, &layout->strings)
        append_string(out, start, string, sample);
    buffer_append_zeros(out, ALIGN_UP(out->size, WORD) - out->size);
    set_u32(out->bytes, start - sizeof(uint32_t), out->size - start);
}

/*
 * At its entry a function has no frame yet, so the walk by frame pointers passes its caller over.
 * Newer kernels make up for that at some instructions. In a recursion the two look alike.
 */
static void add_caller(struct buffer *out, struct site_layout *site, const struct hp_sample *sample,
                       uint64_t caller)
{
    struct chain user = chain_user_part((struct chain){sample->chain, sample->chain_length});

    if (!user.length || user.words[0] >= PERF_CONTEXT_MAX)
        return;
    site->walk_lacks_caller |= user.length == 1 || user.words[1] != caller;
    if (!site->walk_lacks_caller)
        return;

    const char *record = (const char *)sample->record;
    size_t at = (const char *)&user.words[1] - record, moved = out->size - at;

    buffer_extend(out, WORD);
    memmove(out->bytes + at + WORD, out->bytes + at, moved);
    member_set(out->bytes, (int)at, caller);
    member_set(out->bytes, (int)((const char *)sample->chain - WORD - record),
               sample->chain_length + 1);
}

/* Does to the sample what the return instruction is about to do to the thread. */
static void finish_return(const struct event *event, const struct hp_sample *sample,
                          uint64_t caller, uint64_t stack_pointer)
{
    const struct arch_registers *arch = arch_registers(ARCH_NAME);
    struct chain user = chain_user_part((struct chain){sample->chain, sample->chain_length});
    struct user_state state;

    member_set((void *)sample->record, event->layout.fixed.ip, caller);
    if (user.length && user.words[0] < PERF_CONTEXT_MAX)
        *(loose_u64 *)user.words = caller;
    if (!user_state_decode_live(event, sample, &state))
        return;
    *user_state_slot(&state, arch->perf_number[arch->pc]) = caller;
    if (arch->link || state.stack_size < WORD)
        return;
    *user_state_slot(&state, arch->perf_number[arch->sp]) = stack_pointer + WORD;
    memmove((char *)state.stack, state.stack + WORD, state.stack_size - WORD);
    if (!state.is_full)
        ((loose_u64 *)state.end)[-1] -= WORD;
}

static void rewrite(struct buffer *out, const struct event *event, struct site_layout *site,
                    struct hp_sample *sample)
{
    const struct probe_layout *layout = event->tracepoint->probe;
    struct record *record = (struct record *)sample->record;
    uint8_t *raw = (uint8_t *)sample->raw;
    uint64_t caller = caller_of(layout, raw);

    if (caller && layout->function && !site->uses_trampoline)
        finish_return(event, sample, caller, member_get(raw, (int)layout->call, 0));
    member_set(raw, (int)layout->call, call_of(layout, site, raw));
    member_set(raw, (int)layout->function,
               member_get(raw, (int)layout->function, 0) - site->into_function);

    buffer_truncate(out, 0);
    buffer_append(out, record, raw - sizeof(uint32_t) - (uint8_t *)record);
    if (caller && !layout->function && !event->unwound_registers)
        add_caller(out, site, sample, caller);
    append_raw(out, layout, sample);
    buffer_append(out, sample->rest, (const char *)record_after(record) - (char *)sample->rest);
    /* The fields that are gone always leave room for what was added. */
    if (out->size <= record->size) {
        memcpy(record, out->bytes, out->size);
        record->size = out->size;
    }
    sample_decode(event, record, sample);
}

/* The second event has the same fields, but after the return address, which is one word more. */
static void join_first_event(const struct tracepoint *first, const struct hp_sample *sample)
{
    const struct probe_layout *layout = first->probe;
    uint8_t *raw = (uint8_t *)sample->raw, *extra = raw + layout->function + WORD;
    uint64_t caller = member_get(raw, (int)(extra - raw), 0);

    memmove(extra, extra + WORD, raw + sample->raw_size - extra - WORD);
    memcpy(raw, &(uint16_t){first->id}, sizeof(uint16_t));
    member_set(raw, (int)layout->caller, caller);
    array_each (string, &layout->strings)
        set_u32(raw, string->field, u32_at(raw, string->field) - WORD);
}

/* A file's header was written before the ids of later events were known. */
static void pass_for_first_event(const struct event *event, const struct hp_sample *sample)
{
    memcpy((uint8_t *)sample->raw, &(uint16_t){event->tracepoint->id}, sizeof(uint16_t));
    member_set((void *)sample->record, event->layout.fixed.identifier, event->ids.items[0]);
    member_set((void *)sample->record, event->layout.fixed.id, event->ids.items[0]);
}

static size_t take_by_period(const struct event *event)
{
    struct probe_layout *layout = event->tracepoint->probe;
    size_t count = layout->unsampled / event->attr.sample_period;

    layout->unsampled %= event->attr.sample_period;
    return count;
}

/* As with the kernel's frequencies, the sample's period says how many events it stands for. */
static size_t take_by_time(const struct event *event, const struct hp_sample *sample)
{
    struct probe_layout *layout = event->tracepoint->probe;

    if ((uint64_t)sample->time < layout->next_time)
        return 0;
    member_set((void *)sample->record, event->layout.fixed.period, layout->unsampled);
    layout->unsampled = 0;
    layout->next_time = sample->time + SECOND / event->attr.sample_freq;
    return 1;
}

static size_t pair_hit(struct probe_samples *samples, const struct event *event,
                       const struct site_layout *site, const struct hp_sample *sample)
{
    struct probe_layout *layout = event->tracepoint->probe;
    uint64_t owner = hash_mix(hash_mix(0, event->index), sample->pid);
    struct call_hit hit = {
        .key = hash_mix(owner, call_of(layout, site, sample->raw)),
        .role = site->role,
        .sets_trampoline = site->precedes_trampoline,
        .has_trampoline = trampoline_may_be_at(caller_of(layout, sample->raw)),
    };
    size_t count = layout->function ? tail_calls_hit(&samples->tail_calls, hit)
                                    : turns_hit(&samples->turns, hit.key, hit.role);

    if (!count)
        return 0;
    layout->unsampled += count;
    return event->attr.freq ? take_by_time(event, sample) : take_by_period(event);
}

static size_t take_hit(struct probe_samples *samples, const struct event *event,
                       struct hp_sample *sample)
{
    struct probe_layout *layout = event->tracepoint->probe;

    if (int_list_has(&layout->second_ids, (uint16_t)u32_at(sample->raw, 0)))
        join_first_event(event->tracepoint, sample);
    if (layout->has_joiners)
        pass_for_first_event(event, sample);

    struct site_layout *site = &layout->sites.items[u32_at(sample->raw, layout->site)];
    size_t count = site->role & SITE_OWN ? 1 : 0;

    samples->unreadable += site->role == SITE_UNREADABLE;
    if (site->precedes_trampoline)
        trampolines_set(&samples->trampolines, sample->tid, call_of(layout, site, sample->raw),
                        caller_of(layout, sample->raw));
    if (site->uses_trampoline)
        trampolines_end(&samples->trampolines, sample->tid, call_of(layout, site, sample->raw));
    if (layout->pairs_hits)
        count = pair_hit(samples, event, site, sample);
    if (count)
        rewrite(&samples->record, event, site, sample);
    return count;
}

size_t probe_samples_take(struct probe_samples *samples, const struct tasks *tasks,
                          const struct event *event, struct hp_sample *sample)
{
    size_t count =
        event->tracepoint && event->tracepoint->probe ? take_hit(samples, event, sample) : 1;

    if (count)
        trampolines_hide(&samples->trampolines, tasks, event, sample);
    return count;
}

void probe_samples_free(struct probe_samples *samples)
{
    trampolines_free(&samples->trampolines);
    tail_calls_free(&samples->tail_calls);
    turns_free(&samples->turns);
    buffer_free(&samples->record);
}
