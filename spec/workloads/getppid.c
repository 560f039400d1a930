/* Usage: getppid COUNT. Makes exactly that many getppid system calls. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 1; left > 0; left--)
        syscall(SYS_getppid);
    return 0;
}
