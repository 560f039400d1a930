/* The headers that hookperf supplies to the compiler: vmlinux.h and hookperf.bpf.h. */
#pragma once

/* A directory in `cache` that holds them. Its name changes with the kernel's types. */
char *headers_directory(const char *cache);
