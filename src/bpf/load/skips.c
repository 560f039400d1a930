#include "bpf/load/skips.h"

#include <bpf/bpf.h>
#include <fcntl.h>

#include "base/files.h"
#include "base/text.h"
#include "bpf/base/diagnose.h"
#include "bpf/base/features.h"
#include "bpf/maps/unpreempted.h"

/* It takes one of the tracepoint's 64 places for programs, so the hooks there share it. */
struct witness {
    struct hp_object *object;
    uint64_t tracepoint_id;
    bool is_for_everyone;
    unsigned users;
};

struct watch {
    const void *owner;
    uint64_t count;
    int fd; /* the program or its link, or the runs of that on `kprobe` */
    bool is_link;
    struct witness *witness;
    const struct probe_event *kprobe;
    bool has_baseline;
    uint64_t runs, baseline; /* the hits or skips before the program was attached */
};

int runs_create(void)
{
    return bpf_map_create(BPF_MAP_TYPE_PERCPU_ARRAY, "hp_runs", 4, sizeof(uint64_t), 1, NULL);
}

uint64_t runs_read(int fd)
{
    int cpus = libbpf_num_possible_cpus();
    AUTO_FREE uint64_t *counts = xzalloc(MAX(cpus, 1) * sizeof(*counts));
    uint64_t total = 0;
    UNPREEMPTED;

    bpf_map_lookup_elem(fd, &(uint32_t){0}, counts);
    for (int i = 0; i < cpus; i++)
        total += counts[i];
    return total;
}

void skips_watch_program(struct skips *skips, const void *owner, int program)
{
    array_push(&skips->watches, (struct watch){owner, .fd = fcntl(program, F_DUPFD_CLOEXEC, 0)});
}

void skips_watch_link(struct skips *skips, const void *owner, int link)
{
    array_push(&skips->watches,
               (struct watch){owner, .fd = fcntl(link, F_DUPFD_CLOEXEC, 0), .is_link = true});
}

void skips_watch_kprobe(struct skips *skips, const void *owner, const struct probe_event *event,
                        int runs_fd)
{
    array_push(&skips->watches,
               (struct watch){owner, .fd = fcntl(runs_fd, F_DUPFD_CLOEXEC, 0), .kprobe = event});
}

static int attach_witness(const struct skips *skips, struct hp_object *witness,
                          const struct tracepoint *tracepoint, bool is_for_everyone)
{
    const struct bpf_object *bpf = witness->bpf;
    struct bpf_program *on_run = bpf_object__find_program_by_name(bpf, "on_run");
    struct bpf_program *on_hit =
        bpf_object__find_program_by_name(bpf, is_for_everyone ? "on_any_hit" : "on_target_hit");

    if (tracker_share(skips->tracker, witness) || object_load(witness))
        return -1;

    struct bpf_link *runs =
        bpf_program__attach_tracepoint(on_run, tracepoint->system, tracepoint->name);
    if (!runs)
        return diagnose_attach_failure();

    /* The first to be taken off. There is none for a few events, such as those of ftrace. */
    array_push(&witness->attachments.links,
               bpf_program__attach_raw_tracepoint(on_hit, tracepoint->name));
    array_push(&witness->attachments.links, runs);
    return 0;
}

static struct witness *find_witness(const struct skips *skips, uint64_t id, bool is_for_everyone)
{
    array_each (watch, &skips->watches) {
        struct witness *witness = watch->witness;

        if (witness && witness->tracepoint_id == id && witness->is_for_everyone == is_for_everyone)
            return witness;
    }
    return NULL;
}

static uint64_t skips_witnessed(const struct witness *witness)
{
    return runs_read(bpf_object__find_map_fd_by_name(witness->object->bpf, "skipped"));
}

int skips_watch_tracepoint(struct skips *skips, const void *owner,
                           const struct tracepoint *tracepoint, int program, bool is_for_everyone)
{
    /* A system call interrupts nothing. */
    if (bpf_features()->counts_skips || ends_with(tracepoint->system, "syscalls")) {
        skips_watch_program(skips, owner, program);
        return 0;
    }

    struct witness *witness = find_witness(skips, tracepoint->id, is_for_everyone);
    if (!witness) {
        struct hp_object *object = object_open_embedded("src/bpf/load/witness.bpf.o");

        if (!object || attach_witness(skips, object, tracepoint, is_for_everyone)) {
            object_free(object);
            return -1;
        }
        witness = xzalloc(sizeof(*witness));
        *witness = (struct witness){object, tracepoint->id, is_for_everyone, 0};
    }
    witness->users++;
    array_push(&skips->watches, (struct watch){owner, .fd = -1, .witness = witness,
                                               .baseline = skips_witnessed(witness)});
    return 0;
}

static uint64_t misses_of(int program)
{
    struct bpf_prog_info info = {0};

    bpf_obj_get_info_by_fd(program, &info, &(uint32_t){sizeof(info)});
    return info.recursion_misses;
}

static uint64_t misses_of_link(int link)
{
    /* The start of `struct bpf_link_info`, as it is from Linux 6.7. */
    struct {
        uint32_t type, id, program;
        uint64_t addresses;
        uint32_t count, flags;
        uint64_t missed;
    } info = {0};

    bpf_obj_get_info_by_fd(link, &info, &(uint32_t){sizeof(info)});
    return info.missed;
}

/* The probe goes on firing between the readings, so each doubt is settled in favour of no loss. */
static uint64_t hits_without_run(struct watch *watch)
{
    uint64_t hits = probe_event_counts(watch->kprobe).hits;
    uint64_t runs_before = watch->runs, runs = runs_read(watch->fd);

    if (!watch->has_baseline)
        watch->baseline = hits - MIN(runs_before, hits);
    watch->has_baseline = true;

    uint64_t under_way = runs == runs_before ? 0 : libbpf_num_possible_cpus();
    return hits - MIN(runs + under_way + watch->baseline, hits);
}

static uint64_t read_watch(struct watch *watch)
{
    if (watch->witness)
        return skips_witnessed(watch->witness) - watch->baseline;
    if (watch->is_link)
        return misses_of_link(watch->fd);
    return watch->kprobe ? hits_without_run(watch) : misses_of(watch->fd);
}

uint64_t skips_count(struct skips *skips)
{
    array_each (watch, &skips->watches)
        watch->runs = watch->kprobe ? runs_read(watch->fd) : 0;

    uint64_t total = skips->settled + probe_events_count();
    array_each (watch, &skips->watches) {
        uint64_t count = read_watch(watch);

        watch->count = MAX(watch->count, count);
        total += watch->count;
    }
    return total;
}

void skips_forget(struct skips *skips, const void *owner)
{
    size_t kept = 0;

    array_each (watch, &skips->watches) {
        if (watch->owner == owner) {
            skips_count(skips);
            break;
        }
    }
    array_each (watch, &skips->watches) {
        if (watch->owner != owner) {
            skips->watches.items[kept++] = *watch;
            continue;
        }
        skips->settled += watch->count;
        close_indirect(&watch->fd);
        if (watch->witness && --watch->witness->users == 0) {
            object_free(watch->witness->object);
            free(watch->witness);
        }
    }
    skips->watches.count = kept;
    if (!kept)
        array_free(&skips->watches);
}
