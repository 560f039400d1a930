/* What was typed at earlier prompts. */
#pragma once

#include <histedit.h>

struct line_history {
    History *lines;
    char *path; /* NULL if there is nowhere to keep it */
};

void line_history_open(struct line_history *history);
void line_history_add(struct line_history *history, const char *line);
void line_history_close(struct line_history *history);
