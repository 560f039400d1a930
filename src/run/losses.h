/* What a run has lost, by cause. Each cause gets one notice, with the remedy that helps. */
#pragma once

#include "base/memory.h"

struct loss_cause {
    char *what; /* in the singular: "sample", "update" */
    char *why;  /* and the remedy */
    uint64_t count, told, first_time;
};

/* A zeroed list is empty. */
typedef ARRAY(struct loss_cause) loss_list;

void losses_add(loss_list *losses, uint64_t count, const char *what, const char *why);

/* A run may never end, so this tells of the causes that began at least `patience` ago. */
void losses_tell_overdue(loss_list *losses, uint64_t patience);
/* Tells the totals, except those that have been told already. */
void losses_tell(loss_list *losses);

void losses_free(loss_list *losses);
