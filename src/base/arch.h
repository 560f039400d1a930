/* Everything that depends on the processor architecture. */
#pragma once

#if defined(__x86_64__)
#define ARCH_NAME "x86_64"
#define ARCH_BPF_TARGET "x86"
#define ARCH_UNWIND_REGISTERS 0xff0fffULL /* of enum perf_event_x86_regs: all but four segments */
#elif defined(__aarch64__)
#define ARCH_NAME "aarch64"
#define ARCH_BPF_TARGET "arm64"
#define ARCH_UNWIND_REGISTERS 0x1ffffffffULL /* x0 to x30, sp and pc */
#else
#error "hookperf supports x86-64 and aarch64"
#endif

/* `arch` is as in `uname -m`. NULL for a number or an architecture that is not known. */
const char *arch_syscall_name(const char *arch, long number);
