/* The syntax of a probe: KIND:[BINARY:][PROVIDER:]FUNCTION[+OFFSET] [ARGUMENT]... */
#pragma once

#include "base/memory.h"

/* Each name is an event, which takes the kernel tens of milliseconds to remove. */
#define MOST_GLOB_MATCHES 500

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

/* The length of "KIND:BINARY:FUNCTION", which may hold any punctuation. Zero if it is no probe. */
size_t probe_spec_prefix(const char *text);

/* Looks at nothing but the text. The caller frees the spec whether or not this fails. */
int probe_spec_parse(struct probe_spec *spec, const char *text);
/* Puts one of the names that a glob matches in its place. */
void probe_spec_choose(struct probe_spec *spec, const char *provider, const char *function);
void probe_spec_free(struct probe_spec *spec);
