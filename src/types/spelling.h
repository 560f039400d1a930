/* Types as C and C++ write them. The caller frees the result. */
#pragma once

#include "types/type.h"

/* As in "const char *names[2]". `name` may be empty. */
char *spell_declaration(const struct hp_type *type, const char *name);
