#include "base/thread.h"

#include <errno.h>
#include <signal.h>

#include "base/error.h"

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigset_t usual;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    errno = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    if (errno)
        return fail("cannot start a thread: %m; raise `ulimit -u`");
    pthread_setname_np(*thread, name);
    return 0;
}
