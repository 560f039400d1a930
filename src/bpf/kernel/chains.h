/*
 * Hooks on an event that is sampled each time, such as page-faults. The kernel would run programs
 * on separate perf events in no useful order, so they share one, and each passes on to the next.
 */
#pragma once

#include "bpf/kernel/machine.h"
#include "bpf/kernel/sites.h"

bool chain_suits(const struct event_spec *event);

/* Finds the site a place at the end of a chain, and fills in its duties. */
int chain_join(struct machine *machine, struct site *site, struct hp_duties *duties);
/* Puts the program in that place. */
int chain_attach(struct machine *machine, struct site *site, int program);
void chain_leave(struct machine *machine, struct site *site);
