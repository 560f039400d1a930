#include "repl/socket.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/files.h"

static int new_socket(const char *path, struct sockaddr_un *address, int flags)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof(address->sun_path)) {
        errno = ENAMETOOLONG;
        return fail("a socket's path may have %zu bytes, and %s has more; use a shorter one",
                    sizeof(address->sun_path) - 1, path);
    }
    memcpy(address->sun_path, path, strlen(path));

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    return fd < 0 ? fail_errno("cannot make a socket") : fd;
}

static int connect_with(const char *path, int flags)
{
    struct sockaddr_un address;
    int fd = new_socket(path, &address, flags);

    if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof(address)) == 0)
        return fd;
    close_indirect(&fd);
    return fail("cannot attach to %s: %m; %s", path,
                errno == EACCES ? "attach as the user who is recording, or as root"
                                : "is hookperf running there with --listen?");
}

int socket_connect(const char *path)
{
    return connect_with(path, 0);
}

static int clear_place(const char *path)
{
    struct stat status;

    if (lstat(path, &status))
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return fail("%s exists and is not a socket; choose another path", path);

    AUTO_CLOSE int fd = connect_with(path, SOCK_NONBLOCK);
    if (fd >= 0 || errno != ECONNREFUSED)
        return fail("%s is in use by a running program; choose another path", path);
    unlink(path);
    return 0;
}

int listener_open(struct listener *listener, const char *path)
{
    struct sockaddr_un address;
    struct stat status;
    int fd = clear_place(path) ? -1 : new_socket(path, &address, SOCK_NONBLOCK);

    if (fd < 0)
        return -1;

    /* The mode is right from the start: a chmod afterwards would leave a moment to connect in. */
    mode_t usual_mask = umask(0177);
    bool bound = bind(fd, (const struct sockaddr *)&address, sizeof(address)) == 0;
    umask(usual_mask);
    if (!bound || listen(fd, SOMAXCONN) || lstat(path, &status)) {
        close_indirect(&fd);
        return fail("cannot listen on %s: %m; choose another path", path);
    }
    *listener = (struct listener){fd, xstrdup(path), status.st_ino};
    return 0;
}

void listener_close(struct listener *listener)
{
    struct stat status;

    if (!listener->path)
        return;
    if (lstat(listener->path, &status) == 0 && status.st_ino == listener->inode)
        unlink(listener->path);
    close_indirect(&listener->fd);
    free(listener->path);
    listener->path = NULL;
}

int listener_accept(const struct listener *listener)
{
    static const char refusal[] =
        "hookperf: this recording is another user's; attach as that user, or as root\n";
    struct ucred peer;
    socklen_t size = sizeof(peer);
    int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (fd < 0 || (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
                   (peer.uid == geteuid() || peer.uid == 0)))
        return fd;
    send(fd, refusal, strlen(refusal), MSG_NOSIGNAL);
    close(fd);
    return -1;
}
