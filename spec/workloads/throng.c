/*
 * Usage: throng THREADS TIMES DEED
 * That many threads, all at once, each do one thing so many times. They are named "busy" meanwhile.
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOST_THREADS 256
#define WATCHED ((volatile long *)0x10000000) /* for mem:0x10000000 */
#define NO_SUCH_FD 999

static pthread_barrier_t barrier;
static long times;
static void (*deed)(long turn, char *pages);

__attribute__((noinline)) long step(long turn)
{
    __asm__ volatile("" : "+r"(turn));
    return turn + 1;
}

static void call(long turn, char *pages)
{
    pages[0] = (char)step(turn);
}

/* A static probe, throng:mark, with the note that <sys/sdt.h> would write. */
static void mark(long turn, char *pages)
{
    __asm__ volatile("990: nop\n"
                     ".pushsection .note.stapsdt, \"\", \"note\"\n"
                     ".balign 4\n"
                     ".4byte 8, 992f - 991f, 3\n"
                     ".asciz \"stapsdt\"\n"
                     "991: .8byte 990b, 0, 0\n"
                     ".asciz \"throng\", \"mark\", \"\"\n"
                     "992: .balign 4\n"
                     ".popsection");
    pages[0] = (char)turn;
}

static void seek(long turn, char *pages)
{
    pages[0] = (char)syscall(SYS_lseek, NO_SUCH_FD, turn, SEEK_SET);
}

/* Every other one fails. */
static void open_file(long turn, char *pages)
{
    pages[0] = (char)close(open(turn % 2 ? "/dev/null" : "/dev/absent", O_RDONLY));
}

static void rename_self(long turn, char *pages)
{
    pages[0] = (char)prctl(PR_SET_NAME, "busy", turn);
}

static void touch_page(long turn, char *pages)
{
    pages[(turn + 1) * getpagesize()] = 1;
}

static void store(long turn, char *pages)
{
    *WATCHED = turn + pages[0];
}

/* NOLINTNEXTLINE(misc-no-recursion) */
__attribute__((noinline)) long descend(long depth)
{
    long below = depth > 1 ? descend(depth - 1) : 0;

    __asm__ volatile("" : "+r"(below));
    return below + 1;
}

/* All its calls are under way at once. */
static void dive(long turn, char *pages)
{
    pages[0] = (char)(turn ? 0 : descend(times));
}

static volatile sig_atomic_t has_rung;

static void ring(int number)
{
    has_rung = number;
}

/* Renames itself until a timer's interrupt has sent a signal. It is for one thread. */
static void await_alarm(long turn, char *pages)
{
    has_rung = 0;
    signal(SIGALRM, ring);
    ualarm(2000, 0);
    while (!has_rung)
        rename_self(turn, pages);
}

static void nap(long turn, char *pages)
{
    pages[0] = (char)(usleep(100) + turn);
}

static void *run(void *unused)
{
    size_t size = (times + 1) * getpagesize();
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    pages[0] = (char)prctl(PR_SET_NAME, "ready");
    pthread_barrier_wait(&barrier);
    prctl(PR_SET_NAME, "busy");
    for (long turn = 0; turn < times; turn++)
        deed(turn, pages);
    prctl(PR_SET_NAME, "done");
    return unused;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*deed)(long turn, char *pages);
    } deeds[] = {{"call", call},        {"mark", mark},          {"seek", seek},
                 {"open", open_file},   {"rename", rename_self}, {"touch", touch_page},
                 {"store", store},      {"dive", dive},          {"nap", nap},
                 {"alarm", await_alarm}};
    pthread_t threads[MOST_THREADS];
    long count = argc == 4 ? strtol(argv[1], NULL, 10) : 0;

    for (size_t i = 0; count && i < sizeof(deeds) / sizeof(*deeds); i++)
        deed = strcmp(argv[3], deeds[i].name) == 0 ? deeds[i].deed : deed;
    if (!deed || count > MOST_THREADS ||
        mmap((void *)WATCHED, getpagesize(), PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE, -1, 0) == MAP_FAILED)
        return 1;
    times = strtol(argv[2], NULL, 10);
    /* A huge page, even for a neighbouring stack, would spare a thread some of its faults. */
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    pthread_barrier_init(&barrier, NULL, count);
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, run, NULL);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
