/*
 * Usage: jit NAME... Runs a copy of a function from anonymous memory, for a while under each name
 * in turn, and tells /tmp/perf-PID.map as a JIT compiler would. Prints that path.
 * With JIT_MAP_AT_EXIT in the environment, the map stays empty until the exit.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define CODE_SIZE 128

__attribute__((noinline, aligned(CODE_SIZE))) static void count_down(long left)
{
    while (left--)
        __asm__ volatile("");
}

int main(int argc, char **argv)
{
    char *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[64];

    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());

    FILE *map = fopen(path, "w");
    if (code == MAP_FAILED || !map)
        return 1;
    fprintf(stderr, "%s\n", path);
    for (int i = 1; i < argc; i++, code += CODE_SIZE) {
        memcpy(code, (const void *)count_down, CODE_SIZE);
        __builtin___clear_cache(code, code + CODE_SIZE);
        fprintf(map, "%lx %x %s\n", (unsigned long)code, CODE_SIZE, argv[i]);
        if (!getenv("JIT_MAP_AT_EXIT"))
            fflush(map);
        while (clock() < i * CLOCKS_PER_SEC / 5)
            ((void (*)(long))code)(1000000);
    }
    return 0;
}
