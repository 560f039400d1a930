/* The command line of `hookperf record`. */
#pragma once

#include "capture/samplers.h"
#include "cli/scripts.h"
#include "cli/sink_options.h"
#include "run/prompt.h"

struct record_options {
    struct script_options scripts;
    ARRAY(struct event_request) events;
    struct sampling sampling;
    struct target_options target;
    bool switch_events;
    uint64_t ring_size;
    uint64_t duration;
    uint64_t backlog;
    struct sink_options sink;
    struct prompt prompt;
    char **command; /* NULL when there is none */
};

/* The caller frees the options whether or not this fails. */
int record_options_parse(struct record_options *options, int argc, char **argv);
int record_options_print_help(const struct record_options *options);
void record_options_free(struct record_options *options);
