#include "elf/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/stop.h"
#include "base/table.h"
#include "base/text.h"
#include "base/thread.h"

#define LIBRARY "libdebuginfod.so.1"
#define SILENCE_LIMIT 10 /* seconds, unless DEBUGINFOD_TIMEOUT says otherwise */
#define FILE_LIMIT 300   /* likewise, and DEBUGINFOD_MAXTIME */
#define FIRST_REPORT SECOND
#define REPORT_INTERVAL (3 * SECOND)
#define WAIT_MILLISECONDS 5

/* From elfutils/debuginfod.h, which the build can then do without. */
struct library {
    void *(*begin)(void);
    void (*end)(void *session);
    int (*find[2])(void *session, const uint8_t *id, int size, char **path); /* by the kind */
    void (*set_progressfn)(void *session, int (*progress)(void *session, long done, long total));
    const char *(*get_url)(void *session);
};

struct request {
    enum download_kind kind;
    struct build_id id;
    char *name;
    struct request *_Atomic next;

    /* The thread's. The rest is valid once `is_done` is set. */
    atomic_long received, size;
    atomic_bool is_done;
    char *path;
    int error;
};

struct debuginfod {
    const bool *must_not_wait;
    struct table requests; /* by the hash of kind and id */
    struct request queue;  /* holds only the link to the first */
    struct request *last;
    bool has_thread, has_complained;
    pthread_t thread;
    sem_t queued;
    atomic_bool has_given_up;

    /* The thread's. */
    struct library library;
    struct request *current;
    uint64_t started, last_heard, silence_limit, file_limit;
};

static _Thread_local struct debuginfod *served_client;

/* As for the library, a value that is not above zero means no limit. */
static uint64_t limit_from(const char *variable, long seconds)
{
    const char *text = getenv(variable);

    seconds = text ? strtol(text, NULL, 10) : seconds;
    return seconds > 0 ? MIN(seconds, INT32_MAX) * SECOND : TIME_NEVER;
}

struct debuginfod *debuginfod_new(const bool *must_not_wait)
{
    const char *urls = getenv("DEBUGINFOD_URLS") ?: "";

    if (!urls[strspn(urls, " ")])
        return NULL;

    struct debuginfod *client = xzalloc(sizeof(*client));
    client->must_not_wait = must_not_wait;
    client->current = client->last = &client->queue;
    client->silence_limit = limit_from("DEBUGINFOD_TIMEOUT", SILENCE_LIMIT);
    client->file_limit = limit_from("DEBUGINFOD_MAXTIME", FILE_LIMIT);
    sem_init(&client->queued, 0, 0);
    return client;
}

void debuginfod_free(struct debuginfod *client)
{
    if (!client)
        return;
    client->has_given_up = true;
    sem_post(&client->queued);
    if (client->has_thread)
        pthread_join(client->thread, NULL);
    sem_destroy(&client->queued);
    table_each (slot, &client->requests) {
        struct request *request = slot->value;

        free(request->name);
        free(request->path);
    }
    table_free_values(&client->requests);
    free(client);
}

static bool load(struct library *library)
{
    void *handle = dlopen(LIBRARY, RTLD_LAZY);

    if (!handle)
        return false;
    *library = (struct library){
        .begin = dlsym(handle, "debuginfod_begin"),
        .end = dlsym(handle, "debuginfod_end"),
        .find = {[DOWNLOAD_EXECUTABLE] = dlsym(handle, "debuginfod_find_executable"),
                 [DOWNLOAD_DEBUG_FILE] = dlsym(handle, "debuginfod_find_debuginfo")},
        .set_progressfn = dlsym(handle, "debuginfod_set_progressfn"),
        .get_url = dlsym(handle, "debuginfod_get_url"),
    };
    return library->get_url; /* the newest of them */
}

static bool is_overdue(const struct debuginfod *client)
{
    uint64_t now = clock_now();

    return now - client->last_heard >= client->silence_limit ||
           now - client->started >= client->file_limit;
}

/* The library calls this each second at least, and stops if it returns 1. */
static int on_progress(void *session, long received, long size)
{
    struct debuginfod *client = served_client;
    struct request *request = client->current;

    /* Until a server has answered, the numbers count something else. */
    if (client->library.get_url(session) && received != request->received) {
        request->received = received;
        request->size = size;
        client->last_heard = clock_now();
    }
    return client->has_given_up || is_overdue(client);
}

/* Where the library keeps the file, by the rules of debuginfod-client-config(7). */
static char *cache_path(const struct request *request)
{
    const char *home = getenv("HOME") ?: "", *base = getenv("XDG_CACHE_HOME");
    AUTO_FREE char *old = xformat("%s/.debuginfod_client_cache", home);
    AUTO_FREE char *usual = xformat("%s%s/debuginfod_client", base ?: home, base ? "" : "/.cache");

    return xformat("%s/%s/%s",
                   getenv("DEBUGINFOD_CACHE_PATH")
                       ?: !file_allows(old, F_OK) ? usual
                                                  : old,
                   build_id_text(&request->id).text,
                   request->kind == DOWNLOAD_EXECUTABLE ? "executable" : "debuginfo");
}

static int fetch(struct debuginfod *client, void *session, struct request *request)
{
    AUTO_FREE char *cached = cache_path(request);
    struct stat status;

    /* Once the servers have failed, what was downloaded earlier still serves. */
    if (client->has_given_up) {
        request->path = xstrdup(cached);
        return 0;
    }
    client->started = client->last_heard = clock_now();

    AUTO_CLOSE int fd = client->library.find[request->kind](session, request->id.bytes,
                                                            request->id.size, &request->path);
    if (fd >= 0 || !(client->has_given_up || is_overdue(client)))
        return fd >= 0 ? 0 : -fd;
    /* The library takes a stopped download for a missing file, and would not retry for a while. */
    if (stat(cached, &status) == 0 && !status.st_size)
        unlink(cached);
    return ETIMEDOUT;
}

static void *serve(void *argument)
{
    struct debuginfod *client = served_client = argument;
    void *session = load(&client->library) ? client->library.begin() : NULL;

    if (session)
        client->library.set_progressfn(session, on_progress);
    while (sem_wait(&client->queued) == 0 && client->current->next) {
        struct request *request = client->current = client->current->next;

        request->error = session ? fetch(client, session, request) : ELIBACC;
        if (request->error && request->error != ENOENT && request->error != EFBIG)
            client->has_given_up = true;
        request->is_done = true;
    }
    if (session)
        client->library.end(session);
    return NULL;
}

static struct request *add_request(struct debuginfod *client, enum download_kind kind,
                                   const struct build_id *id, const char *name)
{
    struct request *request = xzalloc(sizeof(*request));

    request->kind = kind;
    request->id = *id;
    request->name = xformat("%s%s", kind == DOWNLOAD_DEBUG_FILE ? "the debug file of " : "", name);
    client->last->next = request;
    client->last = request;
    sem_post(&client->queued);
    if (!client->has_thread)
        client->has_thread = !thread_start(&client->thread, "hookperf-fetch", serve, client);
    if (!client->has_thread) {
        request->error = EAGAIN;
        request->is_done = true;
    }
    return request;
}

static void report_progress(const struct request *request)
{
    if (request->size > 0)
        log_notice("downloading %s: %s of %s", request->name, format_size(request->received).text,
                   format_size(request->size).text);
    else
        log_notice("asking debuginfod for %s", request->name);
}

static void complain(struct debuginfod *client, const struct request *request)
{
    const char *effect = "so some names or lines may be missing";

    if (request->error == ELIBACC)
        log_notice("DEBUGINFOD_URLS is set, but " LIBRARY " is not installed, %s", effect);
    else if (request->error == ETIMEDOUT || request->error == ETIME)
        log_notice("debuginfod took too long over %s, %s; raise DEBUGINFOD_TIMEOUT or "
                   "DEBUGINFOD_MAXTIME, or unset DEBUGINFOD_URLS",
                   request->name, effect);
    else
        log_notice("debuginfod cannot supply %s (%s), %s; check DEBUGINFOD_URLS, or unset it",
                   request->name, strerror(request->error), effect);
    client->has_complained = true;
}

static void await(struct debuginfod *client, const struct request *request)
{
    /* Ctrl-C is how a recording usually ends, so an earlier one is no sign of impatience. */
    int expected_signal = stop_signal() == SIGINT ? SIGINT : 0;
    uint64_t next_report = clock_now() + FIRST_REPORT;

    while (!request->is_done) {
        poll(NULL, 0, WAIT_MILLISECONDS);
        if (stop_signal() != expected_signal && !client->has_complained) {
            log_notice("going on without debuginfod, so some names or lines may be missing");
            client->has_given_up = client->has_complained = true;
        }
        if (clock_now() >= next_report && !client->has_given_up) {
            report_progress(request);
            next_report += REPORT_INTERVAL;
        }
    }
}

static uint64_t key_of(enum download_kind kind, const struct build_id *id)
{
    return hash_bytes(kind, id->bytes, BUILD_ID_MAX);
}

struct download debuginfod_get(struct debuginfod *client, enum download_kind kind,
                               const struct build_id *id, const char *name)
{
    if (!client || !id || !id->size)
        return (struct download){0};

    uint64_t key = key_of(kind, id);
    struct request *request = table_get(&client->requests, key);

    if (!request)
        table_put(&client->requests, key, request = add_request(client, kind, id, name));
    if (!request->is_done && *client->must_not_wait)
        return (struct download){.is_pending = true};
    await(client, request);
    if (request->error && request->error != ENOENT && !client->has_complained)
        complain(client, request);
    return (struct download){.path = request->error ? NULL : request->path};
}

void debuginfod_reject(struct debuginfod *client, enum download_kind kind,
                       const struct build_id *id)
{
    struct request *request = table_get(&client->requests, key_of(kind, id));
    struct stat status;

    /* An empty one is the library's note that no server has the file. */
    if (stat(request->path, &status) == 0 && status.st_size) {
        unlink(request->path);
        log_notice("what debuginfod sent as %s is another file or is cut short, so some names or "
                   "lines may be missing; it was not kept, so check DEBUGINFOD_URLS and any "
                   "proxy, and try again",
                   request->name);
    }
    request->error = ENOENT;
}
