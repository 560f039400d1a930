/* What is known of one recorded file. Each part is read when first needed; nothing stays open. */
#pragma once

#include "elf/symtab.h"
#include "symbols/cfi.h"
#include "symbols/place.h"
#include "symbols/search.h"

struct binary;

struct binary *binary_new(void);
void binary_free(void *binary);

/* Offsets are in the file, which is what a mapping turns an address into. */
struct name binary_name(struct binary *binary, const struct search *search, uint64_t offset);
/* NULL if the file cannot be found. It lasts as long as the binary, and its strings as `names`. */
const struct place *binary_place(struct binary *binary, const struct search *search,
                                 struct string_pool *names, uint64_t offset);
/* NULL where there is no call frame information. */
const struct cfi_rule *binary_rule(struct binary *binary, const struct search *search,
                                   uint64_t offset, const struct arch_registers *arch);
