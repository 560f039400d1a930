#include "capture/proc.h"

#include <string.h>

#include "base/files.h"
#include "base/text.h"

int proc_read_status(int tid, struct proc_status *status)
{
    AUTO_FREE char *text = file_read_text("/proc/%d/status", tid);
    const char *pid = text ? strstr(text, "\nTgid:") : NULL;
    const char *ppid = text ? strstr(text, "\nPPid:") : NULL;

    if (!pid || !ppid)
        return fail("there is no task %d", tid);
    status->pid = (int)strtol(pid + strlen("\nTgid:"), NULL, 10);
    status->ppid = (int)strtol(ppid + strlen("\nPPid:"), NULL, 10);
    return 0;
}

bool proc_read_comm(int pid, int tid, char comm[COMM_SIZE])
{
    AUTO_FREE char *path = xformat("/proc/%d/task/%d/comm", pid, tid);
    AUTO_BUFFER struct buffer text = {0};

    if (file_read(path, &text) || !text.size)
        return false;
    /* A name may itself end in white space: only the file's newline goes. */
    buffer_truncate(&text, MIN(text.size - 1, COMM_SIZE - 1));
    memcpy(comm, text.bytes, text.size + 1);
    return true;
}

static void add_numeric(string_list names, int_list *ids)
{
    array_each (name, &names) {
        uint64_t id;

        if (parse_unsigned(*name, &id) == 0)
            array_push(ids, (int)id);
    }
    string_list_free(&names);
}

int_list proc_list_processes(void)
{
    int_list pids = {0};

    add_numeric(directory_list("/proc"), &pids);
    return pids;
}

void proc_add_threads(int pid, int_list *threads)
{
    add_numeric(directory_list("/proc/%d/task", pid), threads);
}

/* NOLINTNEXTLINE(misc-no-recursion): cgroups nest */
void proc_add_cgroup(const char *path, int_list *processes)
{
    AUTO_FREE char *members = file_read_text("%s/cgroup.procs", path);
    AUTO_STRINGS string_list names = members ? directory_list("%s", path) : (string_list){0};

    for (char *rest = members; rest && *rest;)
        array_push(processes, (int)strtol(strsep(&rest, "\n"), NULL, 10));
    array_each (name, &names) {
        AUTO_FREE char *below = xformat("%s/%s", path, *name);

        proc_add_cgroup(below, processes);
    }
}
