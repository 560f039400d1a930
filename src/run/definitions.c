#include "run/definitions.h"

#include <sys/stat.h>

#include "base/own_code.h"
#include "probe/target_files.h"
#include "run/state.h"

static void free_binary(struct named_binary *named)
{
    binary_close(&named->binary);
    free(named->name);
    free(named);
}

void definitions_free(struct definitions *definitions)
{
    array_each (named, &definitions->binaries)
        free_binary(*named);
    array_free(&definitions->binaries);
    kernel_types_free(&definitions->kernel);
}

static bool is_current(const struct binary *binary)
{
    struct stat status;

    return !elf_file_has_changed(&binary->file) &&
           (stat(binary->path, &status) || status.st_ino == binary->file.inode);
}

/* It stays open, since Lua holds its types. A file that has been built again is opened anew. */
static struct binary *need_binary(struct definitions *definitions, const char *name)
{
    array_each (known, &definitions->binaries) {
        if (strcmp((*known)->name, name) == 0 && is_current(&(*known)->binary))
            return &(*known)->binary;
    }

    struct named_binary *named = xzalloc(sizeof(*named));
    if (target_files_open_first(definitions->files, name, &named->binary)) {
        free_binary(named);
        return NULL;
    }
    named->name = xstrdup(name);
    array_push(&definitions->binaries, named);
    return &named->binary;
}

const struct hp_type *hp_find_type(struct hp_run *run, const char *text, const char *file)
{
    OWN_CODE;
    if (!file)
        return kernel_types_parse(&run->definitions.kernel, text);

    struct binary *binary = need_binary(&run->definitions, file);
    bool is_ambiguous = false;
    const struct hp_type *type = binary ? binary_find_type(binary, text, 0, &is_ambiguous) : NULL;

    if (is_ambiguous)
        fail("the source files of %s define '%s' in different ways; declare the one that you mean "
             "with ffi.cdef",
             binary->path, text);
    return is_ambiguous ? NULL : type;
}

int hp_find_global(struct hp_run *run, const char *name, const char *file, struct hp_global *global)
{
    OWN_CODE;
    if (!file)
        return global_of_kernel(&run->definitions.kernel, name, global);

    struct binary *binary = need_binary(&run->definitions, file);
    return binary ? global_of_binary(binary, name, global) : -1;
}
