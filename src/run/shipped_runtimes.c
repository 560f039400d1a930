/* Finds the modules of hooks/runtimes for a file from their text, so that no other has to be run.
 */
#include <fnmatch.h>
#include <stdio.h>

#include "base/embedded.h"
#include "base/memory.h"
#include "base/own_code.h"
#include "base/proc_maps.h"
#include "base/text.h"
#include "run/runtime_surface.h"

#define SHIPPED EMBEDDED_HOOKS "/runtimes/"
/* Each module has its globs on a line that starts so. */
#define GLOBS "\n  files = {"

static bool is_for(const struct embedded_file *module, const char *file_name)
{
    const char *rest = memmem(module->bytes, embedded_size(module), GLOBS, strlen(GLOBS));
    char glob[64];

    rest = rest ? rest + strlen(GLOBS) : "";
    for (int used = 0; sscanf(rest, " \"%63[^\"]\"%n", glob, &used) == 1; rest += used + 1) {
        if (fnmatch(glob, file_name, 0) == 0)
            return true;
    }
    return false;
}

const char *hp_shipped_runtime(const char *file_name, uint32_t index)
{
    OWN_CODE;
    AUTO_FREE char *name = maps_path_on_disk(file_name);

    for (const struct embedded_file *file = embedded_files; file->name; file++) {
        if (starts_with(file->name, SHIPPED) && is_for(file, name) && index-- == 0)
            return file->name;
    }
    return NULL;
}
