/*
 * Usage: remap FILE. Forks. The parent maps FILE over the function in_child, which the child then
 * runs for a tenth of a second.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PAGE 65536 /* the largest in use */

/* A section of its own, with the next function a page further. */
__attribute__((noinline, aligned(PAGE), section("alone"))) static void in_child(long left)
{
    while (left--)
        __asm__ volatile("");
}

__attribute__((used, aligned(PAGE), section("alone"))) static void padding(void)
{
}

int main(int argc, char **argv)
{
    int go[2];
    char byte = 0;

    if (argc < 2 || pipe(go))
        return 2;
    if (fork() == 0) {
        close(go[1]);
        if (read(go[0], &byte, 1) != 1)
            return 1;
        while (clock() < CLOCKS_PER_SEC / 10)
            in_child(1000000);
        return 0;
    }
    if (mmap((void *)in_child, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED,
             open(argv[1], O_RDONLY), 0) == MAP_FAILED ||
        write(go[1], &byte, 1) != 1)
        return 1;
    wait(NULL);
    _exit(0);
}
