#include "run/losses.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"

void losses_add(loss_list *losses, uint64_t count, const char *what, const char *why)
{
    if (!count)
        return;
    array_each (cause, losses) {
        if (strcmp(cause->why, why) == 0) {
            cause->count += count;
            return;
        }
    }
    array_push(losses, (struct loss_cause){xstrdup(what), xstrdup(why), .count = count,
                                           .first_time = clock_now()});
}

static void tell(struct loss_cause *cause, const char *when)
{
    log_notice("%" PRIu64 " %s%s lost%s: %s", cause->count, cause->what,
               cause->count == 1 ? " was" : "s were", when, cause->why);
    cause->told = cause->count;
}

void losses_tell_overdue(loss_list *losses, uint64_t patience)
{
    array_each (cause, losses) {
        if (!cause->told && clock_now() >= cause->first_time + patience)
            tell(cause, " so far");
    }
}

void losses_tell(loss_list *losses)
{
    array_each (cause, losses) {
        if (cause->count > cause->told)
            tell(cause, "");
    }
}

void losses_free(loss_list *losses)
{
    array_each (cause, losses) {
        free(cause->what);
        free(cause->why);
    }
    array_free(losses);
}
