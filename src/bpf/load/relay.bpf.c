/*
 * The two programs of a relay; see relay.h. The kernel runs them one after the other, and lets no
 * such program come between, so what they keep for a CPU is theirs alone.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#include <hookperf.bpf.h>

#include "relay_state.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#define LARGEST_DATA 8192 /* the kernel's limit too */
/* As much as the kernel copies of what a system call's argument points to. */
#define LONGEST_TEXT 165
#define LONGEST_BUFFER 63

struct relay_settings settings;

#define BY_SLOT(name, map_type, value_type) \
    struct {                                \
        __uint(type, map_type);             \
        __uint(max_entries, 1);             \
        __uint(key_size, 4);                \
        __uint(value_size, sizeof(value_type)); \
    } name SEC(".maps")

/* A slot is the number of a system call, or else zero. */
BY_SLOT(filters, BPF_MAP_TYPE_PROG_ARRAY, __u32);
BY_SLOT(layouts, BPF_MAP_TYPE_ARRAY, struct relay_layout);
BY_SLOT(passed_over, BPF_MAP_TYPE_PERCPU_ARRAY, __u64);
BY_SLOT(outputs, BPF_MAP_TYPE_PERF_EVENT_ARRAY, __u32); /* and by CPU */
BY_SLOT(copy, BPF_MAP_TYPE_PERCPU_ARRAY, char[2 * LARGEST_DATA]);

static __always_inline __u32 slot_of(const char *context)
{
    __u32 number = 0;

    if (settings.is_for_syscalls)
        bpf_probe_read_kernel(&number, sizeof(number), context + 8);
    return number;
}

/* The tracepoints of single calls do not fire for these. */
static __always_inline int is_32_bit_call(void)
{
    __u32 flags = 0;

    if (settings.is_for_syscalls)
        bpf_probe_read_kernel(&flags, sizeof(flags),
                              (char *)bpf_get_current_task() + settings.compat_offset);
    return (flags & settings.compat_flag) != 0;
}

SEC("tracepoint")
int ask(void *context)
{
    __u32 slot = slot_of(context);
    const struct relay_layout *layout = bpf_map_lookup_elem(&layouts, &slot);
    __u64 *verdict = bpf_map_lookup_elem(&hp_target_verdict, &(__u32){0});

    if (!layout || !layout->id || !verdict || !hp_is_target() || is_32_bit_call())
        return 1;
    *verdict = RELAY_KEEPS;
    bpf_tail_call(context, &filters, slot);
    *verdict = RELAY_IDLE;
    return 1;
}

/* The verifier has to see this bound, wherever the compiler would put it. */
static __always_inline __u64 bounded(__u64 offset)
{
    asm volatile("" : "+r"(offset));
    return offset & (LARGEST_DATA - 1);
}

static __always_inline __u64 copy_record(char *data, const char *context,
                                         const struct relay_layout *layout)
{
    __u64 size = layout->size;

    for (__u32 i = 0; i < RELAY_MOST_VARYING && i < layout->varying_count; i++) {
        const struct relay_varying *field = &layout->varying[i];
        __u16 place[2] = {0};

        bpf_probe_read_kernel(place, sizeof(place), context + field->offset);

        __u64 end = place[0] + place[1] + field->is_relative * (field->offset + sizeof(place));
        size = bounded(end > size ? end : size);
    }
    bpf_probe_read_kernel(data, bounded(size), context);
    *(__u32 *)data = layout->id;
    *(__u32 *)(data + 4) = bpf_get_current_pid_tgid();
    return size;
}

/* stream/relayed.c takes the address from the place of the common fields, and puts those there. */
static __always_inline __u64 copy_syscall(char *data, void *context,
                                          const struct relay_layout *layout)
{
    __u64 size = layout->size;

    bpf_probe_read_kernel(data, bounded(size), context);
    bpf_get_stack(context, data, sizeof(__u64), BPF_F_USER_STACK);
    *(__u32 *)(data + 12) = bpf_get_current_pid_tgid();
    for (__u32 i = 0; i < RELAY_MOST_VARYING && i < layout->varying_count; i++) {
        const struct relay_varying *field = &layout->varying[i];
        const __u64 *argument = (const __u64 *)(data + bounded(field->argument));
        __u64 length = argument[1] < LONGEST_BUFFER ? argument[1] : LONGEST_BUFFER;
        char *to = data + bounded(size);
        long got = field->is_buffer
                       ? bpf_probe_read_user(to, bounded(length), (void *)*argument) ?: (long)length
                       : bpf_probe_read_user_str(to, LONGEST_TEXT, (void *)*argument);

        length = got > 0 ? got : 0;
        *(__u32 *)(data + bounded(field->offset)) = length << 16 | size;
        size = bounded(size + length);
    }
    return size;
}

SEC("tracepoint")
int send(void *context)
{
    __u64 *verdict = bpf_map_lookup_elem(&hp_target_verdict, &(__u32){0});

    if (!verdict || *verdict == RELAY_IDLE)
        return 1;

    int keeps = *verdict == RELAY_KEEPS;
    *verdict = RELAY_IDLE;
    if (!keeps)
        return 1;

    __u32 slot = slot_of(context);
    const struct relay_layout *layout = bpf_map_lookup_elem(&layouts, &slot);
    __u64 *count = bpf_map_lookup_elem(&passed_over, &slot);
    char *data = bpf_map_lookup_elem(&copy, &(__u32){0});

    if (!layout || !count || !data || ++*count < layout->period)
        return 1;
    *count = 0;

    __u64 size = settings.is_for_syscalls ? copy_syscall(data, context, layout)
                                          : copy_record(data, context, layout);
    bpf_perf_event_output(context, &outputs,
                          slot * settings.cpu_count + bpf_get_smp_processor_id(), data,
                          bounded(size));
    return 1;
}
