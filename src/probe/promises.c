#include "probe/promises.h"

#include <fnmatch.h>

#include "base/text.h"

/* Each of these lists is of globs, with a space after each. */

/* C and C++ reserve these names. Some never return, because they end the program. */
static const char reserved[] =
    "malloc calloc realloc reallocarray free memalign aligned_alloc posix_memalign valloc pvalloc "
    "_Zd[la]Pv* memcpy memmove memset memcmp memchr strlen strnlen strcmp strncmp strcpy strncpy "
    "strchr strrchr __tls_get_addr abort exit _exit __assert_fail __stack_chk_fail "
    "_ZSt9terminatev ";

/* The C library declares that these throw nothing, and they call nothing of the program's. */
static const char in_libc[] =
    "mem* str* stp* wcs* wmem* __mem* __str* __stp* __wcs* __wmem* sprintf snprintf asprintf "
    "vsprintf vsnprintf vasprintf __*sprintf_chk __*snprintf_chk *sscanf clock_gettime "
    "clock_getres pthread_mutex_* pthread_rwlock_* pthread_cond_signal pthread_cond_broadcast "
    "localtime localtime_r gmtime gmtime_r mktime timegm realpath getenv setenv *gettext "
    "__libc_fatal __fortify_fail __chk_fail ";

static const char cancellation_points[] =
    "read readv pread pread64 write writev pwrite pwrite64 open open64 openat openat64 close "
    "fcntl fcntl64 fsync fdatasync accept accept4 connect recv recvfrom recvmsg send sendto "
    "sendmsg poll ppoll select pselect epoll_wait epoll_pwait sleep usleep nanosleep "
    "clock_nanosleep wait waitpid pthread_join pthread_cond_*wait sem_*wait printf fprintf vprintf "
    "vfprintf __*printf_chk puts fputs putc fputc putchar perror fwrite fread fgets fgetc getc "
    "fflush fopen fopen64 fclose ";

/* These jump only where a static program has loaded the library, and pass their caller along. */
static const char loading[] = "dlopen dlmopen dlsym dlvsym dlclose dlerror dladdr dladdr1 dlinfo ";

/* Code that is loaded later may do anything. The last two put the program's code inside stdio. */
static const char cancelling[] = "pthread_cancel dlopen dlmopen fopencookie register_printf_* ";

/* These unwind or switch stacks, look at their caller, or find what an unwinder needs. */
static const char unwinding[] =
    "_Unwind_* __cxa_*throw __g*_personality_* pthread_exit thrd_exit backtrace *context "
    "sigaltstack clone dlsym dlvsym dl_iterate_phdr _dl_find_object ";

/* With these, code of the program's can start at any instruction. */
static const char interrupting[] =
    "sigaction signal *sysv_signal bsd_signal sigset pthread_setcanceltype ";

static bool is_among(const char *symbol, const char *globs)
{
    AUTO_FREE char *name = xstrndup(symbol, strcspn(symbol, "@"));
    AUTO_FREE char *copy = xstrdup(globs);

    for (char *rest = copy; *rest;) {
        if (fnmatch(strsep(&rest, " "), name, 0) == 0)
            return true;
    }
    return false;
}

enum promise promise_of_name(const char *symbol)
{
    return is_among(symbol, reserved) ? PROMISE_NEVER_UNWINDS : PROMISE_NONE;
}

/* The C library chooses among variants only for its functions on strings, numbers and time. */
static enum promise promise_in_libc(const struct function *function)
{
    if (function->is_chooser || is_among(function->name, in_libc))
        return PROMISE_NEVER_UNWINDS;
    if (is_among(function->name, loading))
        return PROMISE_OF_EXITS;
    return is_among(function->name, cancellation_points) ? PROMISE_UNLESS_CANCELLED : PROMISE_NONE;
}

enum promise promise_at(const struct library *library, uint64_t address)
{
    const struct binary *binary = library->binary;
    bool is_libc = starts_with(library->name, "libc.so");
    enum promise best = PROMISE_NONE;

    if (starts_with(library->name, "libm.so"))
        return PROMISE_NEVER_UNWINDS;
    for (size_t i = array_partition(function, &binary->functions, function->address < address);
         i < binary->functions.count && binary->functions.items[i].address == address; i++) {
        const struct function *function = &binary->functions.items[i];
        enum promise promise = promise_of_name(function->name);

        if (!promise && is_libc)
            promise = promise_in_libc(function);
        best = MAX(best, promise);
    }
    return best;
}

bool import_may_cancel(const char *symbol)
{
    return is_among(symbol, cancelling);
}

bool import_may_unwind(const char *symbol)
{
    return is_among(symbol, unwinding) || import_may_cancel(symbol);
}

bool import_may_interrupt(const char *symbol)
{
    return is_among(symbol, interrupting);
}
