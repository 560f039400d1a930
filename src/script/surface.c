#include "script/surface.h"

#include <string.h>

#include "base/embedded.h"
#include "base/log.h"
#include "base/own_code.h"
#include "base/printable.h"
#include "base/text.h"

#define POINT_INFO(id, name, argument, breakable, summary) {#name, #argument, breakable, summary},

const struct hp_point_info hp_points[HP_POINT_COUNT] = {HP_POINTS(POINT_INFO)};

const char *hp_failure(void)
{
    OWN_CODE;
    return failure_message();
}

void hp_fail(const char *message)
{
    OWN_CODE;
    fail("%s", message);
}

bool hp_is_verbose(void)
{
    OWN_CODE;
    return log_shows(LOG_DETAIL);
}

void hp_log(bool is_error, const char *message)
{
    OWN_CODE;
    log_line(is_error ? LOG_ERROR : LOG_NOTICE, "%s", message);
}

const char *hp_escape(const char *message)
{
    OWN_CODE;
    static struct buffer shown;

    buffer_truncate(&shown, 0);
    printable_append_message(&shown, message);
    return buffer_text(&shown);
}

int32_t hp_text_length(const void *text, int32_t size)
{
    OWN_CODE;
    return (int32_t)strnlen(text, size);
}

double hp_parse_time(const char *text)
{
    OWN_CODE;
    uint64_t nanoseconds;

    return parse_time(text, &nanoseconds) ? -1 : (double)nanoseconds / 1e9;
}

const char *hp_errno_name(int32_t number)
{
    OWN_CODE;
    /* The kernel's own, which tracers see before they become a restart or another error. */
    static const char *const internal[] = {
        "ERESTARTSYS", "ERESTARTNOINTR", "ERESTARTNOHAND", "ENOIOCTLCMD", "ERESTART_RESTARTBLOCK",
        "EPROBE_DEFER", "EOPENSTALE", "ENOPARAM", NULL, "EBADHANDLE", "ENOTSYNC", "EBADCOOKIE",
        "ENOTSUPP", "ETOOSMALL", "ESERVERFAULT", "EBADTYPE", "EJUKEBOX", "EIOCBQUEUED",
        "ERECALLCONFLICT", "ENOGRACE",
    };
    const int first_internal = 512;

    if (number >= first_internal && number - first_internal < (int)COUNT_OF(internal))
        return internal[number - first_internal];
    return number > 0 ? strerrorname_np(number) : NULL;
}

const char *hp_embedded_text(const char *name)
{
    OWN_CODE;
    const struct embedded_file *file = embedded_find(name);

    return file ? file->bytes : NULL;
}
