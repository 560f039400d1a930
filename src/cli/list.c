#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "capture/perf_event.h"
#include "cli/commands.h"
#include "events/pmu.h"
#include "events/tracepoints.h"
#include "script/points.h"
#include "script/shipped.h"

static const char usage[] = "Usage: hookperf list events [PATTERN]\n"
                            "       hookperf list hooks\n"
                            "       hookperf list points\n";

static bool is_supported(const char *name)
{
    struct perf_event_attr attr = {.size = sizeof(attr), .disabled = true, .exclude_kernel = true};

    return !event_name_resolve(name, &attr) || attr.type == PERF_TYPE_SOFTWARE ||
           perf_event_try(&attr);
}

static void print_event(const char *name, const char *kind, void *pattern)
{
    if ((strstr(name, pattern) || fnmatch(pattern, name, 0) == 0) && is_supported(name))
        printf("%-50s %s\n", name, kind);
}

static void list_events(char *pattern)
{
    event_names_each(print_event, pattern);
    pmu_events_each(print_event, pattern);
    if (tracepoints_each(print_event, pattern))
        log_notice("%s", failure_message());
}

static void list_points(void)
{
    for (const struct hp_point_info *point = hp_points; point < hp_points + HP_POINT_COUNT; point++)
        printf("%-13s %-9s %-10s %s\n", point->name, point->argument,
               point->breakable ? "breakable" : "", point->summary);
}

int command_list(int argc, char **argv)
{
    const char *what = argc > 2 ? argv[2] : "";

    if (strcmp(what, "events") == 0 && argc <= 4) {
        list_events(argv[3] ?: "");
    } else if (strcmp(what, "hooks") == 0 && argc == 3) {
        shipped_print_list();
    } else if (strcmp(what, "points") == 0 && argc == 3) {
        list_points();
    } else if (strcmp(what, "--help") == 0 || strcmp(what, "-h") == 0) {
        fputs(usage, stdout);
    } else {
        fprintf(stderr, "hookperf: say what to list\n%s", usage);
        return EXIT_CANNOT_RUN;
    }
    return 0;
}
