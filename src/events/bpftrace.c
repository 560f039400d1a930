#include "events/bpftrace.h"

#include <inttypes.h>

#include "base/text.h"

#define BLANKS " \t\n"

/* Each of these gets what follows the colon, and gives our event, or NULL if it makes no sense. */
typedef char *speller(const char *prefix, const char *rest);

static char *spell_plainly(const char *prefix, const char *rest)
{
    return *rest ? xformat("%s%s", prefix, rest) : NULL;
}

/* A module may stand before the function. */
static char *spell_function(const char *prefix, const char *rest)
{
    return spell_plainly(prefix, strchr(rest, ':') ? strrchr(rest, ':') + 1 : rest);
}

/* UNIT:COUNT */
static char *spell_timer(const char *prefix, const char *rest)
{
    static const struct {
        const char *name;
        uint64_t nanoseconds;
    } units[] = {{"s:", 1000000000}, {"ms:", 1000000}, {"us:", 1000}};
    uint64_t count;

    if (!strchr(rest, ':') || parse_unsigned(strchr(rest, ':') + 1, &count))
        return xformat("%s/freq=99/", prefix);
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (starts_with(rest, units[i].name))
            return xformat("%s/period=%" PRIu64 "/", prefix, count * units[i].nanoseconds);
    }
    return xformat("%s/freq=%" PRIu64 "/", prefix, count);
}

/* UNIT:COUNT, as a length of time */
static char *spell_interval(const char *prefix, const char *rest)
{
    uint64_t count;

    if (!strchr(rest, ':') || parse_unsigned(strchr(rest, ':') + 1, &count) || !count)
        return xformat("%s1s", prefix);
    if (starts_with(rest, "hz:"))
        return xformat("%s%gs", prefix, 1.0 / (double)count);
    if (starts_with(rest, "us:"))
        return xformat("%s%gms", prefix, (double)count / 1000);
    return xformat("%s%" PRIu64 "%s", prefix, count, starts_with(rest, "ms:") ? "ms" : "s");
}

/* NAME[:[PERIOD]] */
static char *spell_counter(const char *prefix, const char *rest)
{
    AUTO_FREE char *name = xstrndup(rest, strcspn(rest, ":"));
    const char *ours = strcmp(name, "cpu") == 0 ? "cpu-clock" : name;
    const char *period = rest + strlen(name);

    return *period && period[1] ? xformat("%s/period=%s/", ours, period + 1)
                                : spell_plainly(prefix, ours);
}

/* ADDRESS:LENGTH:MODE */
static char *spell_watchpoint(const char *prefix, const char *rest)
{
    const char *colon = strchr(rest, ':');

    return colon ? xformat("%s%.*s/%s", prefix, (int)(colon - rest), rest, colon + 1) : NULL;
}

static const struct kind {
    const char *names; /* each between blanks */
    speller *spell;
    const char *prefix, *remark;
} kinds[] = {
    {" tracepoint t ", spell_plainly, "", ""},
    {" rawtracepoint rt ", spell_function, "*:", ""},
    {" k ", spell_function, "kprobe:", ""},
    {" kr ", spell_function, "kretprobe:", ""},
    {" fentry f kfunc ", spell_function, "kprobe:", ", which has the arguments by name"},
    {" fexit fr kretfunc ", spell_function,
     "kprobe:", " and read retval, or give it to hp.span in a script"},
    {" u ", spell_plainly, "uprobe:", ""},
    {" ur ", spell_plainly, "uretprobe:", ""},
    {" U ", spell_plainly, "usdt:", ""},
    {" profile p ", spell_timer, "cpu-clock", ""},
    {" interval i ", spell_interval, "--every ",
     " to print what `hookperf trace` has counted, or call hp.every in a script"},
    {" software s hardware h ", spell_counter, "", ""},
    {" watchpoint w ", spell_watchpoint, "mem:", ""},
};

int bpftrace_refuse_spelling(const char *event)
{
    /* A predicate or an action may follow. */
    AUTO_FREE char *probe = xstrndup(event, strcspn(event, BLANKS "{"));
    const char *colon = strchrnul(probe, ':');
    AUTO_FREE char *word = xformat(" %.*s ", (int)(colon - probe), probe);

    if (!*colon && strstr(" BEGIN begin END end ", word))
        return fail("'%s' is bpftrace's; in a script, write hp.on(\"record_%s\", fn)", probe,
                    strchr("Bb", *probe) ? "start" : "end");
    for (const struct kind *kind = kinds; *colon && kind < kinds + COUNT_OF(kinds); kind++) {
        AUTO_FREE char *ours =
            strstr(kind->names, word) ? kind->spell(kind->prefix, colon + 1) : NULL;

        if (ours)
            return fail("'%s' is bpftrace's spelling; write '%s'%s", probe, ours, kind->remark);
    }
    return 0;
}
