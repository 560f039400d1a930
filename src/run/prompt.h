/* --repl and --listen: joins the REPL's server to the engine, and sends output where it belongs. */
#pragma once

#include "repl/server.h"
#include "script/engine.h"

/* Start with only the first two set. Until it is opened, every function accepts it as none. */
struct prompt {
    struct hp_engine *engine;
    struct hp_stream *stream;

    /*
     * The console is a process of its own, and a client like `attach`. So it can put the terminal
     * back however the recorder ends.
     */
    int console_pid;
    int console_fd;
    _Atomic bool console_left;
    bool console_shows[3]; /* by descriptor: whether that one is the console's terminal */

    struct server *server;
    void (*wake)(void *context);
    void *context;

    int serving; /* the client whose request is being run; else zero */
    enum message output_kind;
    uint64_t resting_until;
};

/* Before any thread or other child. Afterwards stdin is /dev/null, so nothing competes for it. */
int prompt_fork_console(struct prompt *prompt);

/*
 * After the scripts have loaded. Another thread calls `wake` when there is something to serve.
 * When the user leaves the console, the run is asked to stop. `socket_path` may be NULL.
 */
int prompt_open(struct prompt *prompt, const char *socket_path, void (*wake)(void *context),
                void *context);

/* Between two events: runs waiting lines. While `busy`, they get no more than half of the time. */
void prompt_serve(struct prompt *prompt, bool busy);

/* For a run that has nothing else left to do: serves lines until it is asked to stop. */
int prompt_converse(struct prompt *prompt);

/* Gives the terminal back, so that a final report is printed as usual. */
void prompt_close_console(struct prompt *prompt);
void prompt_close(struct prompt *prompt);
