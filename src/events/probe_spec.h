/* The syntax of a probe: KIND:[BINARY:][PROVIDER:]FUNCTION[+OFFSET] [ARGUMENT]... */
#pragma once

#include "base/memory.h"

enum probe_kind {
    PROBE_KERNEL,
    PROBE_USER,
    PROBE_USDT,
};

struct probe_spec {
    enum probe_kind kind;
    bool at_return;
    char *binary;   /* NULL for the kernel */
    char *provider; /* NULL unless USDT */
    char *function;
    uint64_t offset;
    string_list arguments; /* each is [NAME=]EXPRESSION[:TYPE] */
    char *suffix;          /* /TERMS/ and :MODIFIERS, from wherever they stood after the function */
    char *name;            /* of the event: all that is before the arguments, less the binary */
};

/* The length of "KIND:" and "BINARY:", which may hold any punctuation. Zero if it is no probe. */
size_t probe_spec_prefix(const char *text);

/* Looks at nothing but the text. The caller frees the spec whether or not this fails. */
int probe_spec_parse(struct probe_spec *spec, const char *text);
void probe_spec_free(struct probe_spec *spec);
