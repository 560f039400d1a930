#include "capture/joiners.h"

#include <errno.h>

#include "base/log.h"
#include "probe/binary.h"
#include "probe/resolve.h"

static bool have_same_fields(const struct tracepoint *a, const struct tracepoint *b)
{
    const struct probe_layout *first = a->probe, *second = b->probe;

    /* The names and the ids come before that. */
    return strcmp(strstr(a->format, "format:"), strstr(b->format, "format:")) == 0 &&
           first->goroutine == second->goroutine && first->strings.count == second->strings.count &&
           (!first->strings.count ||
            memcmp(first->strings.items, second->strings.items,
                   first->strings.count * sizeof(*first->strings.items)) == 0);
}

static int check_fit(const struct sampler *sampler, const struct event *event,
                     const struct tracepoint *added)
{
    errno = 0;
    if (sampler->program_fd)
        return fail("its filter was made for the files that it had then");
    if (!have_same_fields(event->tracepoint, added))
        return fail("it has other fields there");
    if (added->probe->pairs_hits && !sampler_is_frequent(sampler))
        return fail("there it takes every hit to tell the calls");
    return 0;
}

static int join(struct sampler *sampler, struct event *event, struct probe *probe,
                struct sampler *joiner)
{
    struct probe_layout *layout = event->tracepoint->probe;
    struct tracepoint *added;

    probe->first_site = layout->sites.count;
    joiner->probe_event = probe_event_add(probe, &added);
    if (!joiner->probe_event)
        return -1;

    int result = check_fit(sampler, event, added);
    if (result == 0) {
        joiner->attr.config = added->id;
        array_each (site, &added->probe->sites)
            array_push(&layout->sites, *site);
        array_each (id, &added->probe->second_ids)
            array_push(&layout->second_ids, *id);
        layout->pairs_hits |= added->probe->pairs_hits;
        layout->has_joiners = true;
    }
    tracepoint_free(added);
    return result;
}

static struct sampler sampler_like(const struct sampler *first)
{
    struct sampler joiner = {.name = first->name,
                             .attr = first->attr,
                             .rider_fd = first->rider_fd,
                             .filter = first->filter ? xstrdup(first->filter) : NULL};

    /* The first may bring the task records too. */
    joiner.attr.mmap = joiner.attr.mmap2 = joiner.attr.mmap_data = joiner.attr.build_id = false;
    joiner.attr.comm = joiner.attr.comm_exec = joiner.attr.task = joiner.attr.ksymbol = false;
    joiner.attr.context_switch = joiner.attr.enable_on_exec = false;
    joiner.attr.disabled = true;
    array_each (cpu, &first->cpus)
        array_push(&joiner.cpus, *cpu);
    return joiner;
}

bool joiner_open(struct sampler *joiner, struct sampler *sampler, struct event *event,
                 const struct target *target, const ring_list *rings, struct event_set *events)
{
    struct sought_probe *sought = &sampler->sought;
    struct probe *probe =
        probe_resolve_anew(sought->text, sought->name, sought->use,
                           (struct probe_search){.files = target->files}, &sought->files_seen);

    if (!probe)
        return false;

    AUTO_ARRAY int_list threads = target_threads(target, target->inherit);

    *joiner = sampler_like(sampler);

    bool failed = join(sampler, event, probe, joiner) || sampler_open(joiner, target, &threads) ||
                  sampler_connect(joiner, rings, events, event);
    if (failed && errno != ESRCH) /* which means that the target has ended */
        log_notice("%s is left out in %s: %s", sampler->name, probe->sites.items[0].binary->path,
                   failure_message());
    if (failed)
        sampler_destroy(joiner);
    else
        probe_tell_caveat(probe);
    probe_free(probe);
    return !failed;
}
