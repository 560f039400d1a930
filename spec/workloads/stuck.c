/*
 * stuck SCENE...: starts the threads of each scene, and prints "ready" once they are all blocked.
 * SIGUSR1 releases those of `epoll` and `held`. A scene with any other name is an idle thread.
 */
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used))
#define FUTEX_WAIT_PRIVATE 128

typedef void *work_fn(void *);

struct shared {
    pthread_mutex_t mutex;
    atomic_int arrived; /* the thread that is about to block */
};

static struct shared *shared;
static volatile int sink;
static int release[2];
static bool is_timed;
pthread_mutex_t accounts, ledger, gate, orphan;
static atomic_int owners;

static void arrive(void)
{
    shared->arrived = (int)syscall(SYS_gettid);
}

/* In a new PID namespace, this takes a /proc of its own. */
static bool is_asleep(int tid)
{
    char path[64], text[512] = "";

    snprintf(path, sizeof(path), "/proc/%d/stat", tid);

    int fd = open(path, O_RDONLY);
    bool has_text = read(fd, text, sizeof(text) - 1) > 0;

    close(fd);
    return has_text && strstr(text, ") S ");
}

static void await_arrival(void)
{
    while (!shared->arrived || !is_asleep(shared->arrived))
        usleep(1000);
    shared->arrived = 0;
}

static pthread_t launch(const char *name, work_fn *work)
{
    pthread_t thread;

    prctl(PR_SET_NAME, name);
    pthread_create(&thread, NULL, work, NULL);
    prctl(PR_SET_NAME, "stuck");
    return thread;
}

static void start(const char *name, work_fn *work)
{
    launch(name, work);
    await_arrival();
}

FRAME static void take(pthread_mutex_t *mutex)
{
    arrive();
    if (is_timed)
        sink += pthread_mutex_timedlock(mutex, &(struct timespec){time(NULL) + 3600, 0});
    else
        sink += pthread_mutex_lock(mutex);
}

FRAME static void *pay(void *unused)
{
    pthread_mutex_lock(&accounts);
    while (!owners)
        usleep(1000);
    take(&ledger);
    sink++;
    return unused;
}

FRAME static void *audit(void *unused)
{
    pthread_mutex_lock(&ledger);
    owners++;
    while (owners < 2)
        usleep(1000);
    take(&accounts);
    sink++;
    return unused;
}

static void prepare(pthread_mutex_t *mutex, const char *kind)
{
    pthread_mutexattr_t attributes;

    pthread_mutexattr_init(&attributes);
    if (strstr(kind, "recursive"))
        pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    if (strstr(kind, "robust"))
        pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    if (strstr(kind, "inheriting"))
        pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    if (strstr(kind, "shared"))
        pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    is_timed = strstr(kind, "timed");
    pthread_mutex_init(mutex, &attributes);
}

static void deadlock(const char *kind)
{
    prepare(&accounts, kind);
    prepare(&ledger, kind);
    launch("auditor", audit);
    start("payer", pay);
    owners++;
    await_arrival();
}

FRAME static void *pass_gate(void *unused)
{
    take(&gate);
    pthread_mutex_unlock(&gate);
    puts("passed");
    return unused;
}

static void *lock_and_end(void *unused)
{
    pthread_mutex_lock(&orphan);
    return unused;
}

FRAME static void *wait_for_orphan(void *unused)
{
    take(&orphan);
    sink++;
    return unused;
}

static void wait_in_child(const char *kind)
{
    prepare(&shared->mutex, kind);
    pthread_mutex_lock(&shared->mutex);
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        prctl(PR_SET_NAME, "child");
        take(&shared->mutex);
        _exit(0);
    }
    await_arrival();
}

FRAME static void *serve(void *unused)
{
    struct epoll_event event = {.events = EPOLLIN};
    int epoll = epoll_create1(0);

    epoll_ctl(epoll, EPOLL_CTL_ADD, release[0], &event);
    arrive();
    puts(epoll_wait(epoll, &event, 1, -1) == 1 ? "served" : "interrupted");
    return unused;
}

FRAME static void *await_work(void *unused)
{
    static pthread_mutex_t queue = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t filled = PTHREAD_COND_INITIALIZER;

    pthread_mutex_lock(&queue);
    arrive();
    while (true)
        pthread_cond_wait(&filled, &queue);
    return unused;
}

/* A lock of the program's own, which has all the looks of a mutex that the main thread holds. */
FRAME static void *mimic(void *unused)
{
    static int words[10];

    memcpy(words, (int[]){2, 0, getpid(), 1}, 4 * sizeof(int));
    arrive();
    sink += (int)syscall(SYS_futex, words, FUTEX_WAIT_PRIVATE, 2, NULL);
    return unused;
}

FRAME static void rest(void)
{
    arrive();
    sink += (int)syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
FRAME static void descend(int depth, bool blocks)
{
    volatile char *room = alloca(64 + sink % 2);

    room[0] = 0;
    if (depth)
        descend(depth - 1, blocks);
    else if (blocks)
        rest();
    sink += room[0];
}

/* Its frame has a size that only the frame pointer tells, and holds the frames of earlier calls. */
FRAME static void wait_over_litter(void)
{
    volatile char *room = alloca(4096 + sink % 2);

    room[0] = 0;
    arrive();
    sink += (int)syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0) + room[0];
}

FRAME static void *litter(void *unused)
{
    descend(20, false);
    wait_over_litter();
    sink++;
    return unused;
}

FRAME static void *go_deep(void *unused)
{
    descend(2000, true);
    sink++;
    return unused;
}

FRAME static void on_signal(int signal)
{
    rest();
    sink += signal;
}

FRAME static void *interrupt_self(void *unused)
{
    static char room[1 << 16];

    sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof(room)}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    sink += raise(SIGUSR2);
    return unused;
}

static void *spin(void *unused)
{
    while (true)
        sink += 2;
    return unused;
}

static work_fn *work_of(const char *scene)
{
    static const struct {
        const char *scene;
        work_fn *work;
    } works[] = {
        {"epoll", serve},
        {"mimic", mimic},
        {"litter", litter},
        {"deep", go_deep},
        {"handler", interrupt_self},
    };

    for (size_t i = 0; i < sizeof(works) / sizeof(works[0]); i++) {
        if (strcmp(scene, works[i].scene) == 0)
            return works[i].work;
    }
    return await_work;
}

static void set_scene(const char *scene)
{
    if (strstr(scene, "deadlock")) {
        deadlock(scene);
    } else if (strstr(scene, "held")) {
        prepare(&gate, scene);
        pthread_mutex_lock(&gate);
        start("visitor", pass_gate);
    } else if (strstr(scene, "shared")) {
        wait_in_child(scene);
    } else if (strcmp(scene, "orphan") == 0) {
        pthread_join(launch("ended", lock_and_end), NULL);
        start("heir", wait_for_orphan);
    } else if (strcmp(scene, "end") == 0) {
        exit(0);
    } else if (strcmp(scene, "spin") == 0) {
        launch("spinner", spin);
    } else {
        start(scene, work_of(scene));
    }
}

int main(int argc, char **argv)
{
    sigset_t signals;
    int signal;

    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    setlinebuf(stdout);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (pipe(release))
        return 1;
    for (int i = 1; i < argc; i++)
        set_scene(argv[i]);
    puts("ready");
    while (sigwait(&signals, &signal) == 0) {
        pthread_mutex_unlock(&gate);
        sink += (int)write(release[1], "", 1);
    }
    return 0;
}
