/*
 * Usage: loopback 4|6|mapped|mptcp [lossy]. Talks to a listener of its own: the client sends 1000
 * bytes, and the server 234. With `lossy` it waits for the file "go" once it is connected, and the
 * server then drops packets until the client has retransmitted twice.
 * Prints the server's port, the client's port and the client's retransmissions.
 */
#include <err.h>
#include <linux/filter.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "await.h"

static char data[1000];

static int must(long result)
{
    if (result < 0)
        err(1, "a system call failed");
    return (int)result;
}

/* The port is at the same place in both families. */
static int port_of(int fd)
{
    struct sockaddr_in6 address = {0};
    must(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    return ntohs(address.sin6_port);
}

static unsigned retransmissions(int fd)
{
    struct tcp_info info = {0};
    must(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}));
    return info.tcpi_total_retrans;
}

static void send_with_losses(int client, int server)
{
    struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
    struct sock_fprog filter = {.len = 1, .filter = &drop};

    await_file("go");
    must(setsockopt(server, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter));
    must(write(client, data, sizeof data));
    while (retransmissions(client) < 2)
        usleep(10000);
    must(setsockopt(server, SOL_SOCKET, SO_DETACH_FILTER, &(int){0}, sizeof(int)));
}

int main(int argc, char **argv)
{
    const char *kind = argc > 1 ? argv[1] : "4";
    const char *host = strcmp(kind, "6") == 0        ? "::1"
                       : strcmp(kind, "mapped") == 0 ? "::ffff:127.0.0.1"
                                                     : "127.0.0.1";
    int protocol = strcmp(kind, "mptcp") == 0 ? IPPROTO_MPTCP : IPPROTO_TCP;
    struct addrinfo *at;
    if (getaddrinfo(host, "0", &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &at) != 0)
        errx(1, "cannot parse %s", host);

    int listener = must(socket(at->ai_family, SOCK_STREAM, protocol));
    must(bind(listener, at->ai_addr, at->ai_addrlen));
    must(listen(listener, 1));
    must(getsockname(listener, at->ai_addr, &at->ai_addrlen));
    int client = must(socket(at->ai_family, SOCK_STREAM, protocol));
    must(connect(client, at->ai_addr, at->ai_addrlen));
    int server = must(accept(listener, NULL, NULL));
    freeaddrinfo(at);
    printf("ports %d %d\n", port_of(server), port_of(client));
    fflush(stdout);

    if (argc > 2)
        send_with_losses(client, server);
    else
        must(write(client, data, sizeof data));
    must(recv(server, data, sizeof data, MSG_WAITALL));
    must(write(server, data, 234));
    must(recv(client, data, 234, MSG_WAITALL));
    printf("retransmissions %u\n", retransmissions(client));

    /* Each side reads the other's end, so that both have closed before the process does. */
    must(shutdown(client, SHUT_WR));
    must(read(server, data, 1));
    must(close(server));
    must(read(client, data, 1));
    return 0;
}
