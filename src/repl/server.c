#include "repl/server.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/thread.h"
#include "repl/socket.h"

#define MOST_CLIENTS 64
#define FAREWELL_TIME SECOND

struct server {
    struct server_events events;
    struct listener listener;
    pthread_t thread;
    int wake_fd;
    atomic_bool has_requests;

    pthread_mutex_t lock; /* for all that follows */
    pthread_cond_t progress;
    ARRAY(struct connection *) connections;
    int last_id;
    int serving; /* the client whose request has been taken; else zero */
    int last_served;
    uint64_t deadline; /* for the thread to end; TIME_NEVER until it is to stop */
};

static struct connection *find(const struct server *server, int client)
{
    array_each (connection, &server->connections) {
        if ((*connection)->id == client)
            return *connection;
    }
    return NULL;
}

static bool can_be_served(const struct connection *connection)
{
    return connection->requests.count && !connection_is_congested(connection);
}

static void note_requests(struct server *server)
{
    bool any = false;

    array_each (connection, &server->connections)
        any |= can_be_served(*connection);
    server->has_requests = any;
}

static bool is_finished(const struct server *server, const struct connection *connection)
{
    bool stopping = server->deadline != TIME_NEVER;
    bool idle = connection->said_all && !connection->requests.count;

    return (idle || stopping) && !connection_unsent(connection) &&
           server->serving != connection->id;
}

static void drop_finished(struct server *server)
{
    size_t kept = 0;

    array_each (item, &server->connections) {
        struct connection *connection = *item;

        if (!is_finished(server, connection)) {
            server->connections.items[kept++] = connection;
            continue;
        }
        if (connection->id == CONSOLE_CLIENT)
            server->events.console_left(server->events.context);
        connection_free(connection);
    }
    server->connections.count = kept;
}

static void exchange(struct server *server, struct connection *connection, short happened)
{
    short interest = connection_interest(connection);

    if (happened && (interest & POLLIN))
        connection_receive(connection);
    if (connection_unsent(connection))
        connection_send(connection);
    if (connection->interrupted && server->serving == connection->id)
        server->events.interrupt(server->events.context);
    connection->interrupted = false;
}

/* The lock is held, except while this waits. Only this thread adds and removes connections. */
static void run_once(struct server *server)
{
    struct pollfd watched[MOST_CLIENTS + 2];
    size_t count = server->connections.count;
    bool accepts = server->listener.path && count < MOST_CLIENTS && server->deadline == TIME_NEVER;
    int timeout = clock_milliseconds_until(server->deadline);
    eventfd_t ignored;

    for (size_t i = 0; i < count; i++) {
        const struct connection *connection = server->connections.items[i];
        short interest = connection_interest(connection);

        watched[i] = (struct pollfd){interest ? connection->fd : -1, interest, 0};
    }
    watched[count] = (struct pollfd){server->wake_fd, POLLIN, 0};
    watched[count + 1] = (struct pollfd){accepts ? server->listener.fd : -1, POLLIN, 0};
    pthread_mutex_unlock(&server->lock);
    poll(watched, count + 2, timeout);
    eventfd_read(server->wake_fd, &ignored);
    pthread_mutex_lock(&server->lock);

    for (size_t i = 0; i < count; i++)
        exchange(server, server->connections.items[i], watched[i].revents);
    drop_finished(server);

    int fd = watched[count + 1].revents ? listener_accept(&server->listener) : -1;
    if (fd >= 0)
        array_push(&server->connections, connection_new(++server->last_id, fd));

    bool had_requests = server->has_requests;
    note_requests(server);
    if (server->has_requests && !had_requests)
        server->events.request_waiting(server->events.context);
    pthread_cond_broadcast(&server->progress);
}

static void *run(void *argument)
{
    struct server *server = argument;

    pthread_mutex_lock(&server->lock);
    while (server->deadline == TIME_NEVER ||
           (server->connections.count && clock_now() < server->deadline))
        run_once(server);
    pthread_mutex_unlock(&server->lock);
    return NULL;
}

static void server_free(struct server *server)
{
    array_each (connection, &server->connections)
        connection_free(*connection);
    array_free(&server->connections);
    listener_close(&server->listener);
    close_indirect(&server->wake_fd);
    free(server);
}

struct server *server_start(const char *path, int console_fd, struct server_events events)
{
    struct server *server = xzalloc(sizeof(*server));

    *server = (struct server){
        .events = events,
        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .progress = PTHREAD_COND_INITIALIZER,
        .last_id = CONSOLE_CLIENT,
        .deadline = TIME_NEVER,
    };
    if (console_fd >= 0) {
        array_push(&server->connections, connection_new(CONSOLE_CLIENT, console_fd));
        server->connections.items[0]->framed = true;
    }
    if ((server->wake_fd < 0 && fail_errno("cannot make an eventfd")) ||
        (path && listener_open(&server->listener, path)) ||
        thread_start(&server->thread, "hookperf-repl", run, server)) {
        server_free(server);
        return NULL;
    }
    return server;
}

static void unlock_and_wake(struct server *server)
{
    pthread_mutex_unlock(&server->lock);
    eventfd_write(server->wake_fd, 1);
}

void server_stop(struct server *server)
{
    if (!server)
        return;
    pthread_mutex_lock(&server->lock);
    server->deadline = clock_now() + FAREWELL_TIME;
    unlock_and_wake(server);
    pthread_join(server->thread, NULL);
    server_free(server);
}

void server_dismiss_console(struct server *server)
{
    pthread_mutex_lock(&server->lock);
    for (struct connection *console; (console = find(server, CONSOLE_CLIENT));) {
        console->said_all = true;
        while (console->requests.count)
            buffer_free(&console->requests.items[--console->requests.count].text);
        eventfd_write(server->wake_fd, 1);
        pthread_cond_wait(&server->progress, &server->lock);
    }
    pthread_mutex_unlock(&server->lock);
}

bool server_has_requests(const struct server *server)
{
    return server->has_requests;
}

bool server_take(struct server *server, struct request *request)
{
    struct connection *chosen = NULL;

    pthread_mutex_lock(&server->lock);
    /* They are in the order of their ids: the first after the last one served, else the first. */
    array_each (connection, &server->connections) {
        if (can_be_served(*connection) && (!chosen || (chosen->id <= server->last_served &&
                                                       (*connection)->id > server->last_served)))
            chosen = *connection;
    }
    if (chosen) {
        *request = chosen->requests.items[0];
        array_remove_first(&chosen->requests);
        server->serving = server->last_served = chosen->id;
    }
    note_requests(server);
    pthread_mutex_unlock(&server->lock);
    return chosen;
}

void server_answer(struct server *server, enum message verdict)
{
    pthread_mutex_lock(&server->lock);
    connection_queue(find(server, server->serving), verdict, NULL, 0);
    server->serving = 0;
    unlock_and_wake(server);
}

bool server_print(struct server *server, int client, enum message kind, const void *text,
                  size_t size)
{
    struct connection *connection;

    pthread_mutex_lock(&server->lock);
    /* The console stands in for stdout, where nothing may be dropped. */
    while ((connection = find(server, client)) && client == CONSOLE_CLIENT &&
           connection_is_congested(connection))
        pthread_cond_wait(&server->progress, &server->lock);

    bool was_idle = connection && !connection_unsent(connection);
    bool reached = connection && !connection->unreachable;

    if (reached)
        connection_offer(connection, kind, text, size);
    pthread_mutex_unlock(&server->lock);
    if (was_idle)
        eventfd_write(server->wake_fd, 1);
    return reached;
}
