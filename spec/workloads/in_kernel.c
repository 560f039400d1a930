/* Usage: in_kernel COUNT. Reads that many megabytes of zeros, so that its time goes to the kernel.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static char zeros[1 << 20];

static __attribute__((noinline)) int read_zeros(int fd, long count)
{
    while (count-- > 0) {
        if (read(fd, zeros, sizeof(zeros)) < 0)
            return 1;
    }
    return 0;
}

int main(int argc, char **argv)
{
    int failed = read_zeros(open("/dev/zero", O_RDONLY), argc > 1 ? strtol(argv[1], NULL, 10) : 1);

    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
