/*
 * hookperf record -g -e far_seeks.bpf.c -- COMMAND
 * A filter with named arguments: only the seeks beyond the first 100 bytes leave the kernel.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

SEC("exec=libc;func=lseek offset=arg2")
int is_far(void *context, int err, long offset)
{
    return !err && offset > 100;
}
