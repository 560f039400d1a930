#include "elf/demangle.h"

#include <libiberty/demangle.h>

#include "base/text.h"

#define PLT "@plt"

/* Puts back the suffix that tells a PLT entry from its function, and frees `plain`. */
static char *finish(char *plain, const char *mangled)
{
    AUTO_FREE char *owned = plain;

    return owned ? xformat("%s%s", owned, ends_with(mangled, PLT) ? PLT : "") : NULL;
}

char *demangle_name(const char *mangled)
{
    if (!starts_with(mangled, "_Z") && !starts_with(mangled, "_R"))
        return NULL;

    AUTO_FREE char *bare = xstrndup(mangled, strcspn(mangled, "@"));
    /* Rust first: its older names are valid C++ too. */
    return finish(rust_demangle(bare, DMGL_NO_OPTS) ?: cplus_demangle_v3(bare, DMGL_NO_OPTS),
                  mangled);
}

char *demangle_signature(const char *mangled)
{
    if (!starts_with(mangled, "_Z"))
        return NULL;

    AUTO_FREE char *rust = rust_demangle(mangled, DMGL_NO_OPTS);
    /* A part or a clone, such as NAME.cold, has the signature of its function. */
    AUTO_FREE char *bare = xstrndup(mangled, strcspn(mangled, ".@"));

    return rust ? NULL
                : finish(cplus_demangle_v3(bare, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP), mangled);
}
