/*
 * Usage: chores stat|sync|copy|lookup|unix|refused
 * Makes a few calls of known kinds and results in the working directory. Nothing leaves the
 * machine.
 */
#include <err.h>
#include <fcntl.h>
#include <netdb.h>
#include <nss.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

static char data[1000];

static int must(long result)
{
    if (result < 0)
        err(1, "a system call failed");
    return (int)result;
}

static int create(const char *path)
{
    return must(open(path, O_RDWR | O_CREAT, 0600));
}

static void ask_about_files(void)
{
    struct stat status;
    struct statx extended;
    struct statfs file_system;

    must(fstat(create("made"), &status));
    must(fstatat(AT_FDCWD, "made", &status, 0));
    statx(AT_FDCWD, "absent", 0, STATX_SIZE, &extended);
    must(statfs(".", &file_system));
}

static void sync_a_file(void)
{
    int fd = create("made");

    must(fsync(fd));
    must(fdatasync(fd));
    fsync(999);
}

/* Writes 3 times 1000 bytes and reads 2 times 100, then copies 500 and 40 of them. */
static void copy_a_file(void)
{
    int from = create("from"), to = create("to"), ends[2];

    for (int i = 0; i < 3; i++)
        must(write(from, data, sizeof data));
    for (int i = 0; i < 2; i++)
        must(pread(from, data, 100, 0));
    must(copy_file_range(from, &(off_t){0}, to, NULL, 500, 0));
    must(sendfile(to, from, &(off_t){0}, 40));
    must(fsync(to));
    must(pipe(ends));
    must(write(ends[1], data, 7));
}

static void look_up_hosts(void)
{
    struct addrinfo *found;
    struct hostent host, *answer;
    int error;

    __nss_configure_lookup("hosts", "files");
    if (getaddrinfo("127.0.0.1", NULL, NULL, &found) == 0)
        freeaddrinfo(found);
    if (getaddrinfo("a.invalid", NULL, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found) == 0)
        errx(1, "a name passed for a number");
    gethostbyname("127.0.0.2");
    gethostbyname2("b.invalid", AF_INET);
    gethostbyname_r("127.0.0.3", &host, data, sizeof data, &answer, &error);
    gethostbyname2_r("c.invalid", AF_INET, &host, data, sizeof data, &answer, &error);
}

static void talk_over_unix(void)
{
    int ends[2];

    must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    must(write(ends[0], "hello", 5));
    must(read(ends[1], data, 5));
}

/* Connects to a port that it holds and does not listen on. Prints that, for each family. */
static void be_refused(void)
{
    static const char *const hosts[] = {"127.0.0.1", "::1"};

    for (size_t i = 0; i < 2; i++) {
        struct addrinfo *at;

        if (getaddrinfo(hosts[i], "0", &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &at))
            errx(1, "cannot parse %s", hosts[i]);

        int held = must(socket(at->ai_family, SOCK_STREAM, 0));
        must(bind(held, at->ai_addr, at->ai_addrlen));
        must(getsockname(held, at->ai_addr, &at->ai_addrlen));
        if (connect(must(socket(at->ai_family, SOCK_STREAM, 0)), at->ai_addr, at->ai_addrlen) == 0)
            errx(1, "the connection was accepted");
        fprintf(stderr, "port %d\n", ntohs(((struct sockaddr_in *)at->ai_addr)->sin_port));
        freeaddrinfo(at);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } chores[] = {
        {"stat", ask_about_files}, {"sync", sync_a_file},    {"copy", copy_a_file},
        {"lookup", look_up_hosts}, {"unix", talk_over_unix}, {"refused", be_refused},
    };

    for (size_t i = 0; argc == 2 && i < sizeof(chores) / sizeof(chores[0]); i++) {
        if (strcmp(argv[1], chores[i].name) == 0) {
            chores[i].run();
            return 0;
        }
    }
    errx(2, "name a chore");
}
