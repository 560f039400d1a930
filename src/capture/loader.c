#include "capture/loader.h"

#include <linux/ptrace.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/proc_maps.h"

#define LONGEST_LOAD (5 * SECOND)
#define POLL_MICROSECONDS 20
#define AT_SYSCALL (SIGTRAP | 0x80)

/* Unlike the C library's, this takes numbers. */
static long trace(int request, int pid, unsigned long address, unsigned long data)
{
    return syscall(SYS_ptrace, request, pid, address, data);
}

int loader_attach(int pid)
{
    if (trace(PTRACE_SEIZE, pid, 0, PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD))
        return fail_errno("the command cannot be held while it loads");
    return 0;
}

/* False if it has ended instead. Its status stays there for workload_reap(). */
static bool await_stop(int pid, uint64_t deadline, int *signal)
{
    siginfo_t info = {0};

    while (waitid(P_PID, pid, &info, WEXITED | WSTOPPED | WNOWAIT | WNOHANG) == 0 && !info.si_pid) {
        if (clock_now() > deadline)
            trace(PTRACE_INTERRUPT, pid, 0, 0);
        usleep(POLL_MICROSECONDS);
    }
    *signal = info.si_status;
    return info.si_code == CLD_TRAPPED;
}

static bool is_sealed(int pid, const struct shared_page *page)
{
    AUTO_FREE char *maps = maps_read(pid);
    struct maps_line line;
    int writable = 0;

    for (char *rest = maps; maps_next(&rest, &line);)
        writable += line.is_writable && strcmp(line.path, page->path) == 0 &&
                    page->offset - line.offset < line.end - line.start;
    return writable == 1;
}

static bool are_sealed(int pid, const shared_pages *pages)
{
    array_each (page, pages) {
        if (!is_sealed(pid, page))
            return false;
    }
    return true;
}

/* These open, map and protect files, or set up the first thread. None of them waits. */
static bool is_of_loader(const struct ptrace_syscall_info *call)
{
    static const long calls[] = {
        SYS_brk,
        SYS_mmap,
        SYS_munmap,
        SYS_mprotect,
        SYS_openat,
        SYS_close,
        SYS_pread64,
        SYS_fstat,
        SYS_newfstatat,
        SYS_statx,
        SYS_getcwd,
        SYS_readlinkat,
        SYS_faccessat,
        SYS_set_tid_address,
        SYS_set_robust_list,
        SYS_rseq,
        SYS_prlimit64,
        SYS_getrandom,
        SYS_uname,
        SYS_fcntl,
#if defined(__x86_64__)
        SYS_open,
        SYS_stat,
        SYS_access,
        SYS_readlink,
        SYS_arch_prctl,
#endif
    };

    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        if (call->entry.nr == (uint64_t)calls[i])
            return true;
    }
    return call->entry.nr == SYS_read && call->entry.args[0] > STDERR_FILENO;
}

enum loader_state loader_await(int pid, const shared_pages *pages)
{
    uint64_t deadline = clock_now() + LONGEST_LOAD;
    bool is_sealing = false;

    for (int signal; await_stop(pid, deadline, &signal);) {
        struct ptrace_syscall_info call = {0};

        if (signal == AT_SYSCALL)
            trace(PTRACE_GET_SYSCALL_INFO, pid, sizeof(call), (uintptr_t)&call);
        if (call.op == PTRACE_SYSCALL_INFO_EXIT && is_sealing && are_sealed(pid, pages))
            return LOADER_SEALED;
        if ((call.op == PTRACE_SYSCALL_INFO_ENTRY && !is_of_loader(&call)) ||
            (signal >= NSIG && clock_now() > deadline))
            return LOADER_DONE;
        is_sealing = call.op == PTRACE_SYSCALL_INFO_ENTRY && call.entry.nr == SYS_mprotect &&
                     call.entry.args[2] == PROT_READ;
        /* A stop that is no signal of the command's own has higher bits. */
        trace(PTRACE_SYSCALL, pid, 0, signal < NSIG ? signal : 0);
    }
    return LOADER_ENDED;
}

void loader_detach(int pid)
{
    trace(PTRACE_DETACH, pid, 0, 0);
}
