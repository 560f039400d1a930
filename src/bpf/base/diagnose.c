#include "bpf/base/diagnose.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/privileges.h"
#include "base/text.h"
#include "events/tracepoints.h"

#define LOG_OPENING "-- BEGIN PROG LOAD LOG --\n"
#define LOG_CLOSING "-- END PROG LOAD LOG --"
/* libbpf puts a call to this helper, which does not exist, in place of what it cannot relocate. */
#define FAILED_RELOCATION "invalid func unknown#195896080"
#define FAILED_BUMP "Failed to bump RLIMIT_MEMLOCK"
#define TRACING (CAPABILITY(BPF) | CAPABILITY(PERFMON))
#define VERDICT_LINES 4
#define LEAVE_OUT "leave it out with programs = { %s = false }"

/* libbpf's print callback takes no context. */
static string_list warnings;

static int on_print(enum libbpf_print_level level, const char *format, va_list arguments)
{
    char *text;
    int length = level == LIBBPF_DEBUG ? -1 : vasprintf(&text, format, arguments);

    if (length < 0)
        return 0;
    if (length && text[length - 1] == '\n')
        text[length - 1] = '\0';

    AUTO_FREE char *lines = indent_lines(text);
    log_detail("%s", lines);
    if (level == LIBBPF_WARN)
        array_push(&warnings, text);
    else
        free(text);
    return 0;
}

void diagnose_begin(void)
{
    diagnose_end();
    libbpf_set_print(on_print);
}

void diagnose_end(void)
{
    string_list_free(&warnings);
}

static char *find_warning(const char *part)
{
    array_each (warning, &warnings) {
        if (strstr(*warning, part))
            return *warning;
    }
    return NULL;
}

/* The first warning is the cause; later ones are its callers giving up. */
static const char *cause(void)
{
    array_each (warning, &warnings) {
        const char *text = *warning + (starts_with(*warning, "libbpf: ") ? strlen("libbpf: ") : 0);

        if (!strstr(text, "Ignoring") && !strstr(text, "Retrying") &&
            !strstr(text, "is optional") && !strstr(text, FAILED_BUMP))
            return text;
    }
    return strerror(errno);
}

int diagnose_failure(void)
{
    if (errno == EMFILE)
        return fail_errno("cannot set up BPF");
    return fail("%.400s (-v shows more)", cause());
}

static bool is_instruction(const char *line)
{
    return isdigit((unsigned char)*line) && line[strspn(line, "0123456789")] == ':';
}

static bool is_statistic(const char *line)
{
    return starts_with(line, "processed ") || starts_with(line, "verification time ") ||
           starts_with(line, "stack depth ");
}

/* The log lists each step, under its line of source, and then says what was wrong with the last. */
static int summarize_verifier(const char *program, char *log)
{
    AUTO_BUFFER struct buffer summary = {0};
    AUTO_ARRAY string_list verdict = {0};
    const char *source = NULL;

    for (char *line; (line = strsep(&log, "\n")) && !starts_with(line, LOG_CLOSING);) {
        if (starts_with(line, "; "))
            source = line[2] ? line + 2 : source;
        else if (is_instruction(line))
            verdict.count = 0;
        else if (strstr(line, FAILED_RELOCATION))
            array_push(&verdict, "this kernel lacks a type or member that the line uses (CO-RE)");
        else if (*line && !is_statistic(line))
            array_push(&verdict, line);
    }
    if (source)
        buffer_printf(&summary, "  at: %.200s\n", source);
    for (size_t i = verdict.count - MIN(verdict.count, VERDICT_LINES); i < verdict.count; i++)
        buffer_printf(&summary, "  %.200s\n", verdict.items[i]);
    return fail("the kernel's verifier refused program '%s':\n%s  -v shows the whole log", program,
                buffer_text(&summary));
}

static const struct bpf_program *find_refused_program(const struct bpf_object *object)
{
    struct bpf_program *program;

    bpf_object__for_each_program (program, object) {
        AUTO_FREE char *complaint = xformat("prog '%s': failed to", bpf_program__name(program));

        if (find_warning(complaint))
            return program;
    }
    return NULL;
}

int diagnose_permission(void)
{
    if (libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_TRACEPOINT, NULL) == 1)
        return 0;
    return fail("no permission to use BPF; %s", privileges_remedy(TRACING).text);
}

int diagnose_refused_memory(void)
{
    return diagnose_permission()
               ?: fail("before Linux 5.11, BPF takes locked memory, and `ulimit -l` allows too "
                       "little; raise it, or %s",
                       privileges_remedy(CAPABILITY(SYS_RESOURCE)).text);
}

/* The verifier answers as if a helper that is forbidden did not exist. */
static bool lacks_helper(const char *log, const char *helper)
{
    AUTO_FREE char *old_words = xformat("unknown func %s", helper);
    AUTO_FREE char *new_words = xformat("cannot use helper %s", helper);

    return strstr(log, old_words) || strstr(log, new_words);
}

static int explain_verdict(const char *program, char *log)
{
    if (lacks_helper(log, "bpf_probe_read") && lockdown_hides_kernel())
        return fail_lockdown("BPF that reads the kernel's memory");
    if (lacks_helper(log, "bpf_probe_write_user") && !privileges_include(CAPABILITY(SYS_ADMIN)))
        return fail("program '%s' may not call bpf_probe_write_user; %s", program,
                    privileges_remedy(CAPABILITY(SYS_ADMIN)).text);
    if (lacks_helper(log, "bpf_probe_write_user"))
        return fail("program '%s' may not call bpf_probe_write_user, which is only for programs "
                    "that trace, on a kernel that is not locked down; do without it",
                    program);
    return summarize_verifier(program, log);
}

int diagnose_load_failure(const struct bpf_object *object)
{
    int error = errno;

    if (error == EPERM && diagnose_permission())
        return -1;
    if (error == EPERM && find_warning(FAILED_BUMP) && !find_warning(LOG_OPENING))
        return diagnose_refused_memory();
    errno = error;
    if (error == EMFILE)
        return diagnose_failure();

    const struct bpf_program *program = find_refused_program(object);
    if (!program)
        return diagnose_failure();

    const char *name = bpf_program__name(program);
    char *log = find_warning(LOG_OPENING);
    if (log)
        return explain_verdict(name, strstr(log, LOG_OPENING) + strlen(LOG_OPENING));
    return fail("%.400s; check its section, \"%s\", or " LEAVE_OUT, cause(),
                bpf_program__section_name(program), name);
}

int diagnose_attach_failure(void)
{
    if (errno == EOPNOTSUPP && warnings.count == 0)
        return fail("the section names no event; name one, as in SEC(\"raw_tp/sched_switch\")");
    if (find_warning("without specific PID"))
        return fail("before Linux 5.15, SEC(\"usdt\") works only on an executable linked with "
                    "-no-pie; put the program in SEC(\"usdt:BINARY:PROVIDER:NAME arg1\") instead");
    if (errno == KERNEL_ENOTSUPP)
        return fail("the kernel cannot attach this kind of program there; try a kprobe");
    if ((errno == EACCES || errno == EPERM) && find_warning("failed to determine tracepoint") &&
        !tracepoints_directory())
        return -1;
    if (errno == EACCES || errno == EPERM)
        return fail("%m; read no more than the event's fields%s",
                    privileges_include(CAPABILITY(SYS_ADMIN)) ? "" : ", or run with CAP_SYS_ADMIN");
    if (errno == ENOENT && find_warning("raw tracepoint"))
        return fail("there is no such tracepoint; see `hookperf list events`");
    return diagnose_failure();
}
