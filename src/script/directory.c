#include "script/directory.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/own_code.h"

#define AT_START (-1)

static struct {
    struct hp_shared *shared;
    int start;
    int present; /* the running script's, or AT_START */
} directory = {.start = -1, .present = AT_START};

void directory_watch(struct hp_shared *shared)
{
    directory.shared = shared;
    if (directory.start < 0)
        directory.start = open(".", O_PATH | O_CLOEXEC);
}

static int note_move(long result)
{
    if (result == 0 && directory.shared) {
        if (directory.present != AT_START)
            close(directory.present);
        directory.present = open(".", O_PATH | O_CLOEXEC);
        directory.shared->has_moved = true;
    }
    return (int)result;
}

/* These two take the place of libc's, for the FFI and for C modules. */
int chdir(const char *path)
{
    return note_move(syscall(SYS_chdir, path));
}

int fchdir(int fd)
{
    return note_move(syscall(SYS_fchdir, fd));
}

int directory_leave(void)
{
    int left = directory.present;

    if (left != AT_START)
        syscall(SYS_fchdir, directory.start);
    directory.present = AT_START;
    return left;
}

int32_t hp_directory_leave(void)
{
    OWN_CODE;
    return directory_leave();
}

void hp_directory_enter(int32_t fd)
{
    OWN_CODE;
    if (fd != AT_START && syscall(SYS_fchdir, fd) == 0)
        directory.present = fd;
}
