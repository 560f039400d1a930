/*
 * The kernel knows only a word and a value, which look the same for most kinds of wait. So a mutex
 * has to have its C library's layout in every member, and the wait has to come from that library.
 */
#include "threads/mutex.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "base/text.h"

#ifndef FUTEX_LOCK_PI2
#define FUTEX_LOCK_PI2 13
#endif

/* How many user frames may lie within the C library's locking. */
#define LOCKING_DEPTH 5

struct glibc_mutex {
    uint32_t lock, count;
    int32_t owner;
    uint32_t users, kind, spins;
    uint64_t previous, next; /* in the owner's list, if it is robust */
};

enum {
    GLIBC_CONTENDED = 2,
    GLIBC_ROBUST = 16,
    GLIBC_SHARED = 128,
    GLIBC_KINDS = 3 | GLIBC_ROBUST | 64 | GLIBC_SHARED | 256 | 512, /* with ceilings and elision */
};

struct musl_mutex {
    uint32_t type, lock, waiters, unused[2], count;
    uint64_t previous, next; /* in the owner's list, unless it is of the plain type */
};

enum {
    MUSL_OWNED = 15, /* the types that keep their owner */
    MUSL_SHARED = 128,
};

/* What the innermost user frames say. */
struct witness {
    bool names_mutex;
    bool is_in_glibc, is_in_musl;
};

static unsigned operation_of(const struct glimpse *glimpse)
{
    return glimpse->arguments[1] & FUTEX_CMD_MASK;
}

static bool inherits_priority(const struct glimpse *glimpse)
{
    return operation_of(glimpse) == FUTEX_LOCK_PI || operation_of(glimpse) == FUTEX_LOCK_PI2;
}

uint64_t futex_of(const struct glimpse *glimpse)
{
    /* A wait with a time limit goes on as another call after a stop, with the same arguments. */
    const char *place = glimpse->kernel_stack ?: glimpse->wchan ?: "";
    bool is_futex = glimpse->syscall == SYS_futex ||
                    (glimpse->syscall == SYS_restart_syscall && strstr(place, "futex"));
    bool waits = operation_of(glimpse) == FUTEX_WAIT ||
                 operation_of(glimpse) == FUTEX_WAIT_BITSET || inherits_priority(glimpse);

    return is_futex && waits ? glimpse->arguments[0] : 0;
}

static struct witness question(const struct hp_frames *stack)
{
    struct witness witness = {0};
    int depth = 0;

    for (int i = 0; stack && i < stack->count && depth < LOCKING_DEPTH; i++) {
        const struct hp_frame *frame = &stack->items[i];
        const char *symbol = frame->symbol ?: "", *file = basename(frame->dso ?: "");

        if (frame->kind == HP_FRAME_KERNEL)
            continue;
        witness.names_mutex |= strstr(symbol, "pthread_mutex_") && strstr(symbol, "lock");
        /* Through syscall(), a program waits on locks of its own. */
        if (depth++ > 0 || strcmp(symbol, "syscall") == 0)
            continue;
        witness.is_in_glibc = starts_with(file, "libc.so.") || starts_with(file, "libc-2.") ||
                              starts_with(file, "libpthread");
        witness.is_in_musl = strstr(file, "musl") || strcmp(file, "libc.so") == 0 ||
                             starts_with(symbol, "__timedwait") || starts_with(symbol, "__cp_") ||
                             starts_with(symbol, "__syscall_cp");
    }
    return witness;
}

static struct mutex read_glibc(const struct glimpse *glimpse, uint64_t word)
{
    struct glibc_mutex mutex;

    if (glimpse_read(glimpse, word, &mutex, sizeof(mutex)) < sizeof(mutex) ||
        (mutex.kind & ~GLIBC_KINDS) || mutex.owner <= 0 || !mutex.users ||
        mutex.users > FUTEX_TID_MASK)
        return (struct mutex){0};

    uint32_t expected = glimpse->arguments[2];
    bool is_private = glimpse->arguments[1] & FUTEX_PRIVATE_FLAG;
    bool fits = mutex.kind & GLIBC_ROBUST
                    ? (expected & FUTEX_WAITERS) && mutex.next &&
                          (mutex.lock & FUTEX_TID_MASK) == (uint32_t)mutex.owner
                    : expected == GLIBC_CONTENDED && mutex.lock && mutex.lock <= GLIBC_CONTENDED &&
                          !mutex.previous && !mutex.next &&
                          is_private == !(mutex.kind & GLIBC_SHARED);

    return (struct mutex){
        .address = fits ? word : 0, .owner = mutex.owner, .is_shared = mutex.kind & GLIBC_SHARED};
}

static struct mutex read_musl(const struct glimpse *glimpse, uint64_t word)
{
    uint64_t address = word - offsetof(struct musl_mutex, lock), link = 0;
    struct musl_mutex mutex;

    if (glimpse_read(glimpse, address, &mutex, sizeof(mutex)) < sizeof(mutex) ||
        (mutex.type & ~(MUSL_OWNED | MUSL_SHARED)) || !mutex.waiters ||
        !(glimpse->arguments[2] & FUTEX_WAITERS))
        return (struct mutex){0};
    if (!(mutex.type & MUSL_OWNED))
        return (struct mutex){.address = (mutex.lock & FUTEX_TID_MASK) == EBUSY ? address : 0};

    /* The list of a shared one's owner may be in another process. */
    bool is_shared = mutex.type & MUSL_SHARED;
    glimpse_read(glimpse, mutex.previous, &link, sizeof(link));

    bool fits = is_shared ? mutex.previous && mutex.next
                          : link == address + offsetof(struct musl_mutex, next);
    return (struct mutex){.address = fits ? address : 0,
                          .owner = (int)(mutex.lock & FUTEX_TID_MASK),
                          .is_shared = is_shared};
}

/* The kernel itself takes the owner from the word. */
static struct mutex read_inheriting(const struct glimpse *glimpse, uint64_t word, bool is_in_musl)
{
    uint32_t value = 0;

    glimpse_read(glimpse, word, &value, sizeof(value));
    return (struct mutex){
        .address = word - (is_in_musl ? offsetof(struct musl_mutex, lock) : 0),
        .owner = (int)(value & FUTEX_TID_MASK),
        .is_shared = !(glimpse->arguments[1] & FUTEX_PRIVATE_FLAG),
        .is_certain = true,
    };
}

struct mutex mutex_awaited(const struct glimpse *glimpse, const struct hp_frames *stack)
{
    uint64_t word = futex_of(glimpse);
    struct witness witness = question(stack);
    struct mutex mutex = {0};

    if (!word)
        return mutex;
    if (inherits_priority(glimpse))
        return read_inheriting(glimpse, word, witness.is_in_musl);
    if (witness.is_in_musl)
        mutex = read_musl(glimpse, word);
    else if (witness.is_in_glibc || witness.names_mutex)
        mutex = read_glibc(glimpse, word);
    mutex.is_certain = witness.names_mutex;
    return mutex;
}
