/* What /proc says about tasks. Any of them may be gone by the next call. */
#pragma once

#include "base/memory.h"
#include "stream/records.h"

struct proc_status {
    int pid; /* of the process that the thread belongs to */
    int ppid;
};

int proc_read_status(int tid, struct proc_status *status);
/* False, and it leaves `comm` alone, if the thread has gone. */
bool proc_read_comm(int pid, int tid, char comm[COMM_SIZE]);
int_list proc_list_processes(void);
void proc_add_threads(int pid, int_list *threads);
/* The processes in the cgroup at that directory, and in those below it. */
void proc_add_cgroup(const char *path, int_list *processes);
