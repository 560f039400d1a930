/*
 * Usage: jitdump NAME... Runs a function at one address in anonymous memory, for a while under each
 * name in turn, and tells ./jit-PID.dump as a JIT compiler would. The name "moved" instead moves
 * the function to another address.
 */
#include <stdint.h>
#include <stdio.h>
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

static void put_record(FILE *dump, uint32_t type, const uint64_t *words, size_t size,
                       const char *name)
{
    size_t tail = name ? strlen(name) + 1 + CODE_SIZE : 0;
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);

    uint64_t header[] = {(16 + size + tail) << 32 | type, now.tv_sec * 1000000000ULL + now.tv_nsec};
    fwrite(header, sizeof(header), 1, dump);
    fwrite(words, size, 1, dump);
    if (name) {
        fwrite(name, strlen(name) + 1, 1, dump);
        fwrite((const void *)count_down, CODE_SIZE, 1, dump);
    }
    fflush(dump);
}

int main(int argc, char **argv)
{
    char *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const uint32_t header[10] = {0x4a695444, 1, sizeof(header), 0, 0, getpid()};
    char path[64];

    snprintf(path, sizeof(path), "jit-%d.dump", getpid());

    FILE *dump = fopen(path, "w+");
    if (code == MAP_FAILED || !dump ||
        mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
        return 1;
    fwrite(header, sizeof(header), 1, dump);
    for (int i = 1; i < argc; i++) {
        uint64_t at = (uintptr_t)code, next = at + CODE_SIZE;

        if (strcmp(argv[i], "moved") == 0) {
            put_record(dump, 1, (uint64_t[]){0, next, at, next, CODE_SIZE, i}, 48, NULL);
            code += CODE_SIZE;
        } else {
            put_record(dump, 0, (uint64_t[]){0, at, at, CODE_SIZE, i}, 40, argv[i]);
        }
        memcpy(code, (const void *)count_down, CODE_SIZE);
        __builtin___clear_cache(code, code + CODE_SIZE);
        while (clock() < i * CLOCKS_PER_SEC / 10)
            ((void (*)(long))code)(1000000);
    }
    return 0;
}
