# For `perf script -s`: counts samples by tid, or with an argument by comm and a field.
import collections
import sys

by_comm = len(sys.argv) > 1
counts = collections.Counter()


def syscalls__sys_enter_getppid(event, context, cpu, secs, nsecs, tid, comm, callchain, number):
    counts[(comm, number) if by_comm else (tid,)] += 1


def trace_end():
    for key, count in counts.items():
        print(*key, count, sep="\t")
