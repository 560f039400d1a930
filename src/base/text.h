/* Reading what users type, and writing what they read. */
#pragma once

#include "base/memory.h"

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);

int parse_unsigned(const char *text, uint64_t *value);   /* decimal, or hexadecimal after 0x */
int parse_positive(const char *text, uint64_t *value);   /* likewise, but not zero */
int parse_time(const char *text, uint64_t *nanoseconds); /* 500ms, 10s, 5m; bare is seconds */
int parse_size(const char *text, uint64_t *bytes);       /* 64M, 1G; bare is bytes */
/* Appends "0,2-3" as 0, 2, 3, leaving out what the list already has. */
int parse_ranges(const char *text, int_list *list);

/* The lines with two spaces before each but the first, for a message to hold. */
char *indent_lines(const char *text);

struct short_text {
    char text[32];
};

struct short_text format_size(uint64_t bytes);

/* Finds the likeliest intended name among those that it is shown. Start with only `typed` set. */
struct suggestion {
    const char *typed;
    size_t distance;
    char hint[160]; /* empty, or " (did you mean 'name'?)" */
};

void suggestion_consider(struct suggestion *suggestion, const char *name);
