// Leaks 77,407 bytes through each way to allocate, and gives back as much through each way to free.
#include <cstdlib>
#include <malloc.h>
#include <new>

struct Small {
    char bytes[200];
};

struct alignas(128) Aligned {
    char bytes[10240];
};

static void *volatile kept;

template <typename Type> static Type *keep(Type *block)
{
    return static_cast<Type *>(kept = block);
}

extern "C" __attribute__((noinline)) void by_new()
{
    keep(new Small);
    keep(new (std::nothrow) Small);
    keep(new char[3000]);
    keep(new Aligned);
}

extern "C" __attribute__((noinline)) void by_malloc()
{
    keep(malloc(11));
    keep(calloc(7, 80));
    keep(realloc(keep(malloc(5)), 56000));
    keep(reallocarray(nullptr, 30, 100));
    keep(valloc(100));
    keep(pvalloc(4096));
}

extern "C" __attribute__((noinline)) void by_nothing()
{
    delete keep(new Small);
    delete[] keep(new char[3000]);
    delete keep(new Aligned);
    free(keep(calloc(7, 80)));
    free(keep(realloc(keep(malloc(5)), 56000)));
}

int main()
{
    by_new();
    by_malloc();
    by_nothing();
}
