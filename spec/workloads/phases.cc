// Two phases with a pause between them. The first recurses and calls C++ operators. The second
// runs in two threads, one of them in zlib, which distributions strip.
#include <dlfcn.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static volatile long sink;

static bool is_done(long &end)
{
    timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    long milliseconds = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    end = end ? end : milliseconds + 150;
    return milliseconds >= end;
}

struct V {
    APART void operator()(int turns)
    {
        for (int i = 0; i < turns; i++)
            sink = sink + i;
    }
    APART void operator[](int turns)
    {
        for (int i = 0; i < turns; i++)
            sink = sink ^ i;
    }
};

APART void descend(int depth);

// NOLINTBEGIN(misc-no-recursion): the page has to show recursion
APART void relay(int depth)
{
    descend(depth);
    sink = 0;
}

APART void descend(int depth)
{
    V()(5000);
    if (depth % 3)
        descend(depth - 1);
    else if (depth)
        relay(depth - 1);
    V()[10000];
}
// NOLINTEND(misc-no-recursion)

APART void first_phase()
{
    for (long end = 0; !is_done(end);)
        descend(10);
}

static APART void *pack(void *)
{
    using Compress = int (*)(char *, unsigned long *, const char *, unsigned long);
    static char text[1 << 16], packed[1 << 17];
    auto compress = (Compress)dlsym(dlopen("libz.so.1", RTLD_NOW), "compress");

    pthread_setname_np(pthread_self(), "packer");
    for (unsigned i = 0; i < sizeof text; i++)
        text[i] = (char)(i * i >> 9);
    for (long end = 0; !is_done(end);) {
        unsigned long size = sizeof packed;
        compress(packed, &size, text, sizeof text);
    }
    return nullptr;
}

APART void second_phase()
{
    pthread_t packer;

    pthread_create(&packer, nullptr, pack, nullptr);
    for (long end = 0; !is_done(end);)
        V()[100000];
    pthread_join(packer, nullptr);
}

int main()
{
    first_phase();
    usleep(100000);
    second_phase();
}
