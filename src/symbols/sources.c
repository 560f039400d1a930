#include "symbols/sources.h"

#include <string.h>
#include <sys/utsname.h>

#include "stream/records.h"

const struct build_id *sources_build_id(const struct symbol_sources *sources, const struct dso *dso)
{
    return dso->build_id.size ? &dso->build_id : dso_set_listed_id(sources->dsos, dso->path);
}

bool sources_share_kernel(const struct symbol_sources *sources)
{
    const struct build_id *recorded = dso_set_listed_id(sources->dsos, KERNEL_DSO_NAME);
    struct utsname names;

    if (sources->live)
        return true;
    if (recorded) {
        struct build_id running = build_id_of_notes_file("/sys/kernel/notes");

        return build_id_equal(recorded, &running);
    }
    /* perf lists no build ids in a pipe. */
    return sources->release && uname(&names) == 0 && strcmp(sources->release, names.release) == 0 &&
           strcmp(sources->arch, names.machine) == 0;
}

char *sources_cache_path(const struct build_id *id, const char *member)
{
    return xformat("%s/.debug/%s%s", getenv("HOME") ?: "", build_id_path(id).text, member);
}
