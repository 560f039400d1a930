/*
 * Two threads give a thread-local variable different values, and a third never touches it. The
 * first reads a FIFO, and then gives it another. With -DOWNER this is the part that has the
 * variable, and with -DUSER the rest, which loads ./libowner.so if it lacks that.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#ifdef OWNER
__thread char before[24] __attribute__((aligned(64))) = "before";
SCOPE __thread volatile long mark;

void set_mark(long value)
{
    mark = value + before[9];
}
#endif

#ifdef USER
void set_mark(long value) __attribute__((weak));

static void (*set)(long) = set_mark;
static pthread_barrier_t barrier;

static void *stay(void *value)
{
    pthread_barrier_wait(&barrier);
    if (value)
        set((long)value);
    pthread_barrier_wait(&barrier);
    pause();
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;

    pthread_barrier_init(&barrier, NULL, 3);
    pthread_create(&thread, NULL, stay, (void *)222);
    pthread_create(&thread, NULL, stay, NULL);
    if (!set)
        set = dlsym(dlopen("./libowner.so", RTLD_NOW), "set_mark");
    pthread_barrier_wait(&barrier);
    set(111);
    pthread_barrier_wait(&barrier);
    puts("ready");
    fflush(stdout);
    fgetc(fopen(argv[argc - 1], "r"));
    set(333);
    return getppid() < 0;
}
#endif
