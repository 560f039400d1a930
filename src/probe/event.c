#include "probe/event.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file_limit.h"
#include "base/files.h"
#include "base/log.h"
#include "base/privileges.h"
#include "base/table.h"
#include "base/text.h"
#include "events/tracepoints.h"
#include "probe/binary.h"
#include "probe/definition.h"
#include "probe/kernel.h"

#define SECOND_NAME "_trampoline"
#define GROUP_PREFIX "hookperf_"
/* How many calls a kretprobe follows at once. The default is too few for a function that sleeps. */
#define MOST_PENDING_RETURNS "4096"

struct probe_event {
    int lock_fd;     /* dynamic_events */
    uint32_t number; /* in the group's name */
    char group[32];
    char name[48];
    char *text;
    inode_list files;
    bool exists;
    /* The kernel takes no event with sites of both kinds, so those with a trampoline have this. */
    bool has_second;
    uint64_t second_id;
    unsigned users;
    struct kprobe_counts counts;
};

/* The kernel lists the counts of all kprobes together, so they are read for all at once. */
static struct {
    struct table by_group; /* by its number */
    uint64_t misses;
} kprobes;

/* Never with O_TRUNC, which would remove everybody's probes. */
static int open_list(const char *tracefs, const char *name)
{
    AUTO_FREE char *path = xformat("%s/%s", tracefs, name);

    return open(path, O_RDWR | O_APPEND | O_CLOEXEC);
}

static int command(int fd, const char *line)
{
    log_detail("tracefs: %s", line);
    return write(fd, line, strlen(line)) < 0 ? -1 : 0;
}

static bool take_lock(int fd, uint32_t number)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = number, .l_len = 1};

    return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

static void sweep(const char *tracefs)
{
    AUTO_CLOSE int fd = open_list(tracefs, "dynamic_events");
    AUTO_BUFFER struct buffer list = {0};

    if (fd < 0 || fd_read_all(fd, &list))
        return;
    /* A line is KIND:GROUP/NAME and a definition. */
    for (char *rest = list.bytes, *line; (line = strsep(&rest, "\n"));) {
        const char *event = strchr(strsep(&line, " "), ':');
        char *end;

        if (!event || !starts_with(event + 1, GROUP_PREFIX))
            continue;

        const char *digits = event + 1 + strlen(GROUP_PREFIX);
        uint32_t number = strtoul(digits, &end, 16);
        AUTO_FREE char *removal = xformat("-%s", event);
        if (end == digits + 8 && *end == '/' && take_lock(fd, number))
            command(fd, removal);
    }
}

void probe_events_sweep(void)
{
    /* tracepoints_directory() would mount it. */
    sweep("/sys/kernel/tracing");
}

static int explain_access(void)
{
    if (errno == EACCES || errno == EPERM)
        return fail("no permission to add a probe, which takes writing to tracefs; %s",
                    privileges_remedy(CAPABILITY(DAC_OVERRIDE)).text);
    if (errno == EROFS)
        return fail("cannot add a probe, because tracefs is mounted read-only; remount it with rw");
    return errno == EMFILE ? fail_errno("cannot add the probe") : 0;
}

int probe_events_check(void)
{
    const char *tracefs = tracepoints_directory();
    AUTO_CLOSE int fd = tracefs ? open_list(tracefs, "dynamic_events") : -1;

    if (!tracefs || (fd < 0 && explain_access()))
        return -1;
    return fd < 0 ? fail_errno("cannot open %s/dynamic_events", tracefs) : 0;
}

static int explain_refusal(const struct probe *probe)
{
    if (explain_access())
        return -1;
    if (probe->spec.kind == PROBE_KERNEL)
        return kernel_explain_refusal(probe->symbol);
    return fail("the kernel refuses the uprobe: %m; it needs CONFIG_UPROBE_EVENTS. -v shows the "
                "definition, and error_log in tracefs may say more");
}

static int define_sites(struct probe_event *event, const struct probe *probe, const char *tracefs)
{
    bool in_kernel = probe->spec.kind == PROBE_KERNEL;
    const char *return_kind = in_kernel ? "r" MOST_PENDING_RETURNS : "r";
    AUTO_CLOSE int fd = open_list(tracefs, in_kernel ? "kprobe_events" : "uprobe_events");

    array_each (site, &probe->sites) {
        AUTO_BUFFER struct buffer line = {0};
        AUTO_FREE char *where = in_kernel ? xstrdup(probe->symbol) : binary_route(site->binary);
        bool is_second = site->uses_trampoline != probe->sites.items[0].uses_trampoline;

        if (fd < 0)
            return explain_refusal(probe);
        buffer_printf(&line, "%s:%s/%s %s%c0x%" PRIx64, site->uses_trampoline ? return_kind : "p",
                      event->group, is_second ? SECOND_NAME : event->name, where,
                      in_kernel ? '+' : ':', site->offset);
        if (site->semaphore)
            buffer_printf(&line, "(0x%" PRIx64 ")", site->semaphore);
        definition_append_fetches(&line, probe, site);
        if (command(fd, line.bytes))
            return explain_refusal(probe);
        if (!in_kernel)
            array_push(&event->files, site->binary->file.inode);
        event->exists = true;
        event->has_second |= is_second;
    }
    return 0;
}

static int claim_name(struct probe_event *event, const struct probe *probe, const char *tracefs)
{
    uint32_t number = (uint32_t)clock_now();

    event->lock_fd = file_limit_admit(open_list(tracefs, "dynamic_events"));
    if (event->lock_fd < 0)
        return explain_refusal(probe);
    getrandom(&number, sizeof(number), GRND_NONBLOCK);
    for (; !take_lock(event->lock_fd, number); number++) {
        if (errno != EAGAIN)
            return fail_errno("cannot lock %s/dynamic_events", tracefs);
    }
    event->number = number;
    snprintf(event->group, sizeof(event->group), GROUP_PREFIX "%08" PRIx32, number);
    snprintf(event->name, sizeof(event->name), "%s", probe->spec.function);
    for (char *at = event->name; *at; at++) {
        if (at == event->name ? !isalpha((unsigned char)*at) : !isalnum((unsigned char)*at))
            *at = '_';
    }
    return 0;
}

struct probe_event *probe_event_add(const struct probe *probe, struct tracepoint **tracepoint)
{
    struct probe_event *event = xzalloc(sizeof(*event));
    const char *tracefs = tracepoints_directory();
    AUTO_ARRAY tracepoint_list found = {0};

    event->lock_fd = -1;
    event->users = 1;
    event->text = xformat("%s %s", probe->spec.name, probe->text);
    if (tracefs)
        sweep(tracefs);
    if (!tracefs || definition_check(probe) || claim_name(event, probe, tracefs) ||
        define_sites(event, probe, tracefs) ||
        tracepoints_find(event->group, event->name, &found) ||
        (event->has_second && tracepoints_find(event->group, SECOND_NAME, &found))) {
        array_each (defined, &found)
            tracepoint_free(*defined);
        fail_within("event '%s'", probe->spec.name);
        probe_event_remove(event);
        return NULL;
    }
    if (probe->spec.kind == PROBE_KERNEL)
        table_put(&kprobes.by_group, event->number, event);
    *tracepoint = definition_describe(probe, found.items[0]);
    if (event->has_second)
        array_push(&(*tracepoint)->probe->second_ids, (int)(event->second_id = found.items[1]->id));
    array_each (defined, &found)
        tracepoint_free(*defined);
    return event;
}

uint64_t probe_event_second_id(const struct probe_event *event)
{
    return event ? event->second_id : 0;
}

const inode_list *probe_event_files(const struct probe_event *event)
{
    return event && event->files.count ? &event->files : NULL;
}

static void remove_named(const struct probe_event *event, const char *name)
{
    AUTO_FREE char *removal = xformat("-:%s/%s", event->group, name);

    if (command(event->lock_fd, removal))
        log_notice("cannot remove the probe %s/%s: %m; the next run will", event->group, name);
}

bool probe_event_share(struct probe_event *event, unsigned most)
{
    if (event->users == most)
        return false;
    event->users++;
    return true;
}

void probe_event_remove(struct probe_event *event)
{
    if (!event || --event->users)
        return;
    if (table_get(&kprobes.by_group, event->number) == event)
        table_remove(&kprobes.by_group, event->number);
    if (!kprobes.by_group.count)
        table_free(&kprobes.by_group);
    if (event->exists)
        remove_named(event, event->name);
    if (event->has_second)
        remove_named(event, SECOND_NAME);
    close_indirect(&event->lock_fd);
    free(event->text);
    array_free(&event->files);
    free(event);
}

bool probe_event_same(const struct probe_event *a, const struct probe_event *b)
{
    return a && b && strcmp(a->text, b->text) == 0;
}

/* A definition is KIND:GROUP/NAME and more. Its counts are "NAME HITS MISSES". */
static void note_counts(const char *definition, const char *counts)
{
    const char *group = strstr(definition, ":" GROUP_PREFIX);
    struct probe_event *event =
        group ? table_get(&kprobes.by_group, strtoul(group + strlen(":" GROUP_PREFIX), NULL, 16))
              : NULL;
    const char *name = counts + strspn(counts, " ");
    char *numbers = strchrnul(name, ' ');

    /* Otherwise somebody's probe has come or gone between the two lists. */
    if (!event || strncmp(name, event->name, numbers - name) != 0)
        return;
    event->counts.hits = strtoull(numbers, &numbers, 10);

    uint64_t misses = MAX(strtoull(numbers, NULL, 10), event->counts.misses);
    kprobes.misses += misses - event->counts.misses;
    event->counts.misses = misses;
}

uint64_t probe_events_count(void)
{
    if (!kprobes.by_group.count)
        return kprobes.misses;

    /* The list of counts leaves out the groups, but it is in the order of the definitions. */
    AUTO_FREE char *definitions = file_read_text("%s/kprobe_events", tracepoints_directory());
    AUTO_FREE char *profile = file_read_text("%s/kprobe_profile", tracepoints_directory());
    for (char *left = definitions, *right = profile; left && right;) {
        const char *definition = strsep(&left, "\n");

        note_counts(definition, strsep(&right, "\n"));
    }
    return kprobes.misses;
}

struct kprobe_counts probe_event_counts(const struct probe_event *event)
{
    return event->counts;
}
