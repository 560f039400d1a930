/* The running kernel's functions. */
#pragma once

#include "symbols/symtab.h"

/* The table stays empty where the kernel hides its addresses from this user. */
void kallsyms_load(struct symtab *symtab);
