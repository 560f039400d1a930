#include "stream/relayed.h"

/* How the raw data of a system call starts: as the relay leaves it, and as it should be. */
union RECORD_LAYOUT syscall_start {
    struct RECORD_LAYOUT {
        uint64_t ip;
        int32_t number, tid;
    } relayed;
    struct RECORD_LAYOUT {
        uint32_t type_and_flags;
        int32_t tid, number, padding;
    } own;
};

void relayed_sample_restore(const struct event *event, struct hp_sample *sample)
{
    struct record *record = (struct record *)sample->record;
    union syscall_start *start = (union syscall_start *)sample->raw;

    sample->period = event->attr.sample_period;
    member_set(record, event->layout.fixed.period, sample->period);
    if (!event->is_relayed_syscall)
        return;
    /* It was taken inside the kernel, where the call's own tracepoint gives the place of the call.
     */
    sample->ip = start->relayed.ip;
    sample->kernel = false;
    member_set(record, event->layout.fixed.ip, sample->ip);
    record->misc = (record->misc & ~PERF_RECORD_MISC_CPUMODE_MASK) | PERF_RECORD_MISC_USER;
    *start = (union syscall_start){
        .own = {event->tracepoint->id, start->relayed.tid, start->relayed.number, 0}};
}
