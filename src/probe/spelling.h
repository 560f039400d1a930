/* Types as C writes them. */
#pragma once

#include "probe/types.h"

/* As in "struct sock *sk" or "char comm[16]". The caller frees it. */
char *spell_declaration(struct type_ref type, const char *name);
