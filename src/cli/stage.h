/* `hookperf test --stage`: the process in which hookperf.testing runs one script for a spec. */
#pragma once

#define STAGE_FLAG "--stage"

/* `argv` starts at that flag. Requests come on stdin, which is a socket. */
int stage_run(int argc, char **argv);
