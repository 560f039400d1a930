/* A tracepoint's format: the text that tracefs gives and perf.data keeps, and its fields. */
#pragma once

#include "base/memory.h"
#include "stream/sample.h"

struct tracepoint {
    char *system;
    char *name;
    char *format;
    uint64_t id;
    ARRAY(struct hp_field) fields;
};

struct tracepoint *tracepoint_parse(const char *system, const char *format);
void tracepoint_free(struct tracepoint *tracepoint);
