/* What is known of one recorded file. Each part is read when first needed. */
#pragma once

#include "elf/symtab.h"
#include "symbols/cfi.h"
#include "symbols/frame.h"
#include "symbols/place.h"
#include "symbols/search.h"

struct binary;

/* The binaries of a run share `held_files`, which counts the descriptors that they keep open. */
struct binary *binary_new(size_t *held_files);
void binary_free(void *binary);
/* Roughly the bytes that it holds. */
size_t binary_size(const void *binary);

/* Offsets are in the file, as a mapping gives them. The kernel's are addresses. */
struct name binary_name(struct binary *binary, const struct search *search, uint64_t offset);
/* The variable that lies so far above the start of the search's mapping. */
struct name binary_variable(struct binary *binary, const struct search *search, uint64_t distance);
/* NULL if there is none of that name. */
const GElf_Sym *binary_symbol(struct binary *binary, const struct search *search, const char *name);
/* The address for which the start of the search's mapping was linked. */
uint64_t binary_mapped_address(struct binary *binary, const struct search *search);
/* Where its first byte is, likewise. That is zero unless it must be loaded there. */
uint64_t binary_first_address(struct binary *binary, const struct search *search);
/* NULL if the file cannot be found. It is valid until the next call; its strings are in `wording`.
 */
const struct place *binary_place(struct binary *binary, const struct search *search,
                                 struct wording *wording, uint64_t offset, enum hp_detail detail);
/* NULL where there is no call frame information. */
const struct cfi_rule *binary_rule(struct binary *binary, const struct search *search,
                                   uint64_t offset, const struct arch_registers *arch);
