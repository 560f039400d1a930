/* The one thing about the kernel's types that the tracker needs. */
#pragma once

/*
 * The offset of `pid` in `struct task_struct`, or -1. libbpf would read all of the kernel's BTF to
 * find it, which takes longer than the rest of a short run. This reads only the start.
 */
int task_layout_pid_offset(void);
