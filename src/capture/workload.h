/* The command being recorded. It is forked early and held just before its exec. */
#pragma once

#include "capture/loader.h"

#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127

/* A zeroed workload is none, and every function but the first does nothing with it. */
struct workload {
    char **argv;
    int pid;
    int pidfd;
    int channel;     /* to the held child; -1 once it is released */
    bool is_loading; /* it has got past its exec, and is held again */
    bool reaped;
    int status; /* the exit status, or 128 + the signal */
};

int workload_fork(struct workload *workload, char **argv);

/* Before the release, lets it run through its loader, as far as loader_await() says. */
enum loader_state workload_load(struct workload *workload, const shared_pages *pages);

/* Returns 0 once the command runs; else EXIT_NOT_EXECUTABLE or EXIT_NOT_FOUND, with a message. */
int workload_release(struct workload *workload);

void workload_terminate(struct workload *workload);
void workload_kill(const struct workload *workload); /* safe in a signal handler */
/* Waits for the end, and kills a command that takes too long to obey workload_terminate(). */
void workload_reap(struct workload *workload);

/* Ends the child, held or running, if it is still there. */
void workload_close(struct workload *workload);
