#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/list_events.h"
#include "cli/list_types.h"
#include "script/points.h"
#include "script/tools.h"

#define EXIT_NOTHING_FOUND 1

static const char usage[] =
    "Usage: hookperf list events [-v] [PATTERN]   events and probes; with -v, their fields\n"
    "       hookperf list types [-v] TYPE [FILE]  a kernel's or program's type; with -v, its "
    "offsets\n"
    "       hookperf list tools                   the tools\n"
    "       hookperf list points                  where hp.on can put a hook\n";

static void list_points(void)
{
    for (const struct hp_point_info *point = hp_points; point < hp_points + HP_POINT_COUNT; point++)
        printf("%-13s %-9s %-10s %s\n", point->name, point->argument,
               point->breakable ? "breakable" : "", point->summary);
}

int command_list(int argc, char **argv)
{
    AUTO_ARRAY ARRAY(const char *) words = {0};
    bool is_verbose = false;
    int result = 0;

    for (int i = 2; i < argc; i++) {
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0)
            return fputs(usage, stdout) < 0;
        if (strcmp(argv[i], "-v") == 0 || strcmp(argv[i], "--verbose") == 0)
            is_verbose = true;
        else
            array_push(&words, argv[i]);
    }

    const char *what = words.count ? words.items[0] : "";
    if (strcmp(what, "events") == 0 && words.count <= 2) {
        result = list_events(words.count == 2 ? words.items[1] : "", is_verbose);
    } else if (strcmp(what, "types") == 0 && (words.count == 2 || words.count == 3)) {
        result = list_types(words.items[1], words.count == 3 ? words.items[2] : NULL, is_verbose);
    } else if ((strcmp(what, "tools") == 0 || strcmp(what, "hooks") == 0) && words.count == 1) {
        tools_print_list();
    } else if (strcmp(what, "points") == 0 && words.count == 1) {
        list_points();
    } else {
        fprintf(stderr, "hookperf: say what to list\n%s", usage);
        return EXIT_CANNOT_RUN;
    }
    return result && log_failure() ? EXIT_NOTHING_FOUND : 0;
}
