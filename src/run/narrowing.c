#include "run/narrowing.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

int narrowing_parse_pids(void *narrowing, const char *text)
{
    return parse_ranges(text, &((struct narrowing *)narrowing)->pids);
}

int narrowing_parse_comms(void *field, const char *text)
{
    struct narrowing *narrowing = field;
    AUTO_FREE char *copy = xstrdup(text);

    /* The whole is a name too, since a thread may have a comma in its name. */
    array_push(&narrowing->comms, xstrdup(text));
    for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
        if (!*name)
            return fail("a name is empty; write it like nginx or 'worker-*,main'");
        array_push(&narrowing->comms, xstrdup(name));
    }
    return 0;
}

/* parse_time() refuses zero, and drops the last nanosecond of many a decimal fraction. */
static int parse_moment(const char *text, uint64_t *time, bool *is_relative)
{
    char *unit;
    long double number = strtold(text, &unit);

    *time = 0;
    *is_relative |= *unit != '\0';
    if (!*text ||
        (isdigit((unsigned char)*text) && number == 0 && (!*unit || ends_with(unit, "s"))))
        return 0;
    if (parse_time(text, time))
        return -1;
    if (!*unit)
        *time = (uint64_t)(number * 1e9L + 0.5L);
    return 0;
}

int narrowing_parse_times(void *field, const char *text)
{
    struct narrowing *narrowing = field;
    AUTO_FREE char *from = xstrdup(text);
    char *until = strchr(from, ',');

    narrowing->is_relative = false;
    if (until)
        *until++ = '\0';
    if (!until || parse_moment(from, &narrowing->from, &narrowing->is_relative) ||
        parse_moment(until, &narrowing->until, &narrowing->is_relative))
        return fail("'%s' is not START,STOP; write it like 2s,5s or 500ms, or with the times that "
                    "replay lists",
                    text);
    if (*until && narrowing->until <= narrowing->from)
        return fail("'%s' does not stop after it starts; put the earlier time first", text);
    return 0;
}

void narrowing_free(struct narrowing *narrowing)
{
    array_free(&narrowing->pids);
    string_list_free(&narrowing->comms);
}

void narrowing_settle(struct narrowing *narrowing, uint64_t start)
{
    /* Bare numbers that lie far before the file cannot have been read off its clock. */
    if (narrowing->is_relative || MAX(narrowing->from, narrowing->until) < start / 2) {
        narrowing->from += narrowing->from ? start : 0;
        narrowing->until += narrowing->until ? start : 0;
    }
}

bool narrowing_has_time(const struct narrowing *narrowing, uint64_t time)
{
    return time >= narrowing->from && (!narrowing->until || time <= narrowing->until);
}

static bool has_comm(const char *wanted, const char *comm)
{
    /* The kernel cuts a name short, and the user may well give all of it. */
    return strncmp(wanted, comm, COMM_SIZE - 1) == 0 || fnmatch(wanted, comm, 0) == 0;
}

bool narrowing_has_task(const struct narrowing *narrowing, const struct tasks *tasks, int pid,
                        int tid)
{
    if (narrowing->pids.count && !int_list_has(&narrowing->pids, pid))
        return false;

    const struct task *task = tasks_find(tasks, tid);
    array_each (comm, &narrowing->comms) {
        if (task && task->named && has_comm(*comm, task->comm))
            return true;
    }
    return !narrowing->comms.count;
}
