/*
 * Usage: probed VERB...
 * Calls functions with arguments that the specs of probes and filters know.
 */
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "await.h"

#define PROBED __attribute__((noinline))
#define USE(value) __asm__ volatile("" : : "g"(value) : "memory")
#define CALLS 111

/* The note that <sys/sdt.h> writes, for a probe with three arguments and a semaphore. */
#define STATIC_PROBE(name, number, wide, text)                               \
    __asm__ volatile("990: nop\n"                                            \
                     ".pushsection .note.stapsdt, \"\", \"note\"\n"          \
                     ".balign 4\n"                                           \
                     ".4byte 8, 992f - 991f, 3\n"                            \
                     ".asciz \"stapsdt\"\n"                                  \
                     "991: .8byte 990b, 0, " #name "_semaphore\n"            \
                     ".asciz \"shop\", \"" #name "\", \"-4@%0 8@%1 8@%2\"\n" \
                     "992: .balign 4\n"                                      \
                     ".popsection"                                           \
                     :                                                       \
                     : "nr"(number), "m"(wide), "r"(text))

volatile unsigned short sold_semaphore __attribute__((section(".probes")));
volatile unsigned short packed_semaphore __attribute__((section(".probes")));
uint64_t revenue = UINT64_MAX;

struct client {
    char name[8];
    const char *town;
    int16_t debt;
};

typedef const struct client *client_handle;

struct point {
    int x;
    unsigned y;
    long z;
};

struct request {
    uint8_t small;
    int8_t negative;
    bool urgent;
    unsigned flags : 3;
    int delta : 5;
    uint64_t wide_bits : 40;
    uint64_t size;
    enum {
        REFUND = -2,
        SALE
    } kind;
    union {
        struct {
            int inner;
        };
        long other;
    };
    struct point at;
    double weight;
    client_handle client, nobody;
};

struct file {
    unsigned f_mode;
};

PROBED int handle(struct request *request, int level, const char *label)
{
    USE(request);
    USE(label);
    return level * 2;
}

/* Floating-point numbers and structs take registers by rules of their own. */
PROBED struct request crowded(double ratio, short first, struct point point, struct client client,
                              long second, unsigned char third, int fourth, long fifth)
{
    USE(&point);
    USE(&client);
    return (struct request){.weight = ratio, .other = first + second + third + fourth + fifth};
}

PROBED client_handle find_client(struct request *request)
{
    USE(request);
    return request->client;
}

PROBED void user_lseek(struct file *file, long offset, int orig)
{
    USE(file);
    USE(offset);
    USE(orig);
}

static void call_functions(void)
{
    char town[] = "Oslo", label[] = "a b";
    struct client client = {"ann", town, -300};
    struct request request = {
        .small = 200,
        .negative = -100,
        .urgent = true,
        .flags = 5,
        .delta = -3,
        .wide_bits = 1ULL << 39,
        .size = UINT64_MAX,
        .kind = REFUND,
        .inner = 77,
        .at = {-1, 4000000000, -5000000000},
        .client = &client,
    };

    USE(handle(&request, -7, label));
    USE(crowded(0.5, -1, request.at, client, -2, 253, -4, -5).other);
    USE(find_client(&request));
}

static void sell(void)
{
    char item[] = "tea";
    volatile int change = -9;

    if (sold_semaphore) {
        STATIC_PROBE(sold, change, revenue, item);
        STATIC_PROBE(sold, 5, revenue, item + 1);
    }
    if (packed_semaphore) {
        uint64_t weight = 250;

        STATIC_PROBE(packed, change, weight, item);
    }
}

static void poll_often(void)
{
    for (int i = 0; i < CALLS; i++)
        epoll_pwait(-1, &(struct epoll_event){0}, i, 0, NULL);
}

static void seek_often(void)
{
    int fds[] = {open("/dev/null", O_RDONLY), open("/dev/null", O_RDWR)};
    struct file files[] = {{1}, {3}}; /* as the kernel's FMODE_READ and FMODE_WRITE */

    for (int i = 0; i < 2 * CALLS; i++) {
        int offset = i / 2, whence = offset / 2 % 2 ? SEEK_CUR : SEEK_SET;

        lseek(fds[i % 2], offset, whence);
        user_lseek(&files[i % 2], offset, whence);
    }
}

static void poll_forever(void)
{
    puts("polling");
    fflush(stdout);
    for (;; usleep(100))
        epoll_pwait(-1, &(struct epoll_event){0}, 0, 0, NULL);
}

/* Goes on when the file "go" exists. */
static void wait_for_go(void)
{
    puts("waiting");
    fflush(stdout);
    await_file("go");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } verbs[] = {{"call", call_functions}, {"sell", sell},          {"poll", poll_often},
                 {"seek", seek_often},     {"noise", poll_forever}, {"wait", wait_for_go}};

    for (int i = 1; i < argc; i++) {
        for (size_t verb = 0; verb < sizeof(verbs) / sizeof(*verbs); verb++) {
            if (strcmp(argv[i], verbs[verb].name) == 0)
                verbs[verb].run();
        }
    }
    return 0;
}
