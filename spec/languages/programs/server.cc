// Once the file "go" exists, four clients send 2,500 requests each. Every fourth one is refused
// with an exception, from a function that handle() may have jumped to.
#include <cstdio>
#include <stdexcept>
#include <sys/socket.h>
#include <thread>
#include <unistd.h>
#include <vector>

__attribute__((noinline)) int price(int item)
{
    if (item % 4 == 0)
        throw std::out_of_range("sold out");
    return item;
}

__attribute__((noinline)) int handle(int request)
{
    return price(request + 4);
}

static void serve(int socket)
{
    for (int request, answer; read(socket, &request, sizeof(request)) > 0;) {
        try {
            answer = handle(request);
        } catch (const std::exception &) {
            answer = -price(1);
        }
        if (write(socket, &answer, sizeof(answer)) < 0)
            break;
    }
}

static void ask(int *answered)
{
    int ends[2], answer;

    socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends);
    std::thread server(serve, ends[1]);
    for (int request = 0; request < 2500; request++) {
        if (write(ends[0], &request, sizeof(request)) > 0 &&
            read(ends[0], &answer, sizeof(answer)) > 0)
            *answered += answer > 0;
    }
    close(ends[0]);
    server.join();
}

int main()
{
    std::vector<std::thread> clients;
    int answered[4] = {};

    puts("ready");
    fflush(stdout);
    while (access("go", F_OK))
        usleep(2000);
    for (int &count : answered)
        clients.emplace_back(ask, &count);
    for (auto &client : clients)
        client.join();
    printf("%d\n", answered[0] + answered[1] + answered[2] + answered[3]);
}
