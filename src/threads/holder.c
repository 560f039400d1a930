#include "threads/holder.h"

#include "base/proc_maps.h"
#include "base/table.h"
#include "capture/proc.h"

/* A byte of shared memory, wherever it is mapped. */
struct shared_byte {
    uint64_t device; /* a hash */
    uint64_t inode, offset;
};

static uint64_t device_of(const struct maps_line *line)
{
    return hash_bytes(0, line->device, strlen(line->device));
}

/* False if the memory is the process's own. */
static bool find_shared(int pid, uint64_t address, struct shared_byte *byte)
{
    AUTO_FREE char *maps = maps_read(pid);
    struct maps_line line;

    for (char *rest = maps; maps_next(&rest, &line);) {
        if (line.start <= address && address < line.end) {
            *byte = (struct shared_byte){device_of(&line), line.inode,
                                         line.offset + address - line.start};
            return !line.is_private;
        }
    }
    return false;
}

static bool shares(int pid, const struct shared_byte *byte)
{
    AUTO_FREE char *maps = maps_read(pid);
    struct maps_line line;

    for (char *rest = maps; maps_next(&rest, &line);) {
        if (!line.is_private && line.inode == byte->inode && device_of(&line) == byte->device &&
            byte->offset - line.offset < line.end - line.start)
            return true;
    }
    return false;
}

/* The thread of the process that has this id in its own namespace; or zero. */
static int thread_known_as(int pid, int inner_tid)
{
    AUTO_ARRAY int_list tids = {0};
    struct glimpse thread;

    /* Outside containers, the first try is the only one. */
    array_push(&tids, inner_tid);
    proc_add_threads(pid, &tids);
    array_each (tid, &tids) {
        if (glimpse_take_state(&thread, *tid) && thread.pid == pid &&
            thread.inner_tid == inner_tid && thread.state != 'Z')
            return *tid;
    }
    return 0;
}

/* Processes of several namespaces may share the memory, and then have threads of the same id. */
static struct holder find_among_sharers(const struct shared_byte *byte, int inner_tid)
{
    AUTO_ARRAY int_list pids = proc_list_processes();
    struct holder holder = {0};

    array_each (pid, &pids) {
        int tid = shares(*pid, byte) ? thread_known_as(*pid, inner_tid) : 0;

        if (tid && holder.tid)
            return (struct holder){0};
        if (tid)
            holder = (struct holder){.pid = *pid, .tid = tid};
    }
    return holder;
}

struct holder holder_find(const struct glimpse *waiter, const struct mutex *mutex)
{
    struct shared_byte byte;

    if (!mutex->address || !mutex->owner)
        return (struct holder){0};
    if (mutex->is_shared && find_shared(waiter->pid, mutex->address, &byte))
        return find_among_sharers(&byte, mutex->owner);

    int tid = thread_known_as(waiter->pid, mutex->owner);
    return (struct holder){tid ? waiter->pid : 0, tid, .is_absent = !tid && mutex->is_certain};
}
