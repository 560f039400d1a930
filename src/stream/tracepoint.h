/* A tracepoint's format: the text that tracefs gives and perf.data keeps, and its fields. */
#pragma once

#include "base/memory.h"
#include "stream/probe_layout.h"
#include "stream/sample.h"

struct tracepoint {
    char *system;
    char *name;
    char *format;
    uint64_t id;
    ARRAY(struct hp_field) fields;
    char *spelling;             /* of a probe, as it was declared; else NULL */
    struct probe_layout *probe; /* unless NULL, samples arrive with more than these fields */
};

struct tracepoint *tracepoint_parse(const char *system, const char *format);
void tracepoint_free(struct tracepoint *tracepoint);

/* A format keeps a probe's spelling as a last value to print, which no conversion uses. */
char *tracepoint_spelling_argument(const char *spelling);
