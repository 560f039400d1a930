/* How bpftrace spells events, so that someone who types one is told ours. */
#pragma once

/* Fails with our spelling if the event is written in bpftrace's. Otherwise returns zero. */
int bpftrace_refuse_spelling(const char *event);
