#include "script/interpreter.h"

#include <lauxlib.h>
#include <lualib.h>
#include <string.h>

#include "base/embedded.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/own_code.h"
#include "base/text.h"
#include "script/budget.h"
#include "script/children.h"
#include "script/directory.h"
#include "script/last_resort.h"
#include "script/stdio.h"
#include "script/watchdog.h"

#define RUNTIME_KEY "hookperf.entry"
#define MODULE_DIRECTORY "lua/"

struct interpreter {
    lua_State *state; /* NULL once it has been abandoned */
    lua_State *inner; /* a coroutine of it, for calls from within a call */
    void *engine, *run;
    struct hp_shared *shared;
    struct watchdog *watchdog;
};

struct call {
    const char *entry;
    double number;
    const void *pointer;
    bool refused;
};

/* Parsing the runtime would take a quarter of a short run. Returns whether it has pushed a chunk.
 */
static bool load_bytecode(lua_State *state, const struct embedded_file *source)
{
    AUTO_FREE char *name = xformat("bytecode/%sc", source->name);
    const struct embedded_file *file = embedded_find(name);

    if (!file || !embedded_size(file))
        return false;
    if (luaL_loadbufferx(state, file->bytes, embedded_size(file), name, "b") == 0)
        return true;
    lua_pop(state, 1); /* this is not the LuaJIT of the build */
    return false;
}

static int load_module(lua_State *state)
{
    const struct embedded_file *file = lua_touserdata(state, lua_upvalueindex(1));
    /* The bracket tells the runtime's frames from a script's in a traceback. */
    const char *chunk_name = lua_pushfstring(state, "=[%s]", lua_tostring(state, 1));

    if (!load_bytecode(state, file) &&
        luaL_loadbuffer(state, file->bytes, embedded_size(file), chunk_name))
        return lua_error(state);
    /* The runtime's own globals, which scripts and their libraries do not see. */
    lua_pushvalue(state, LUA_ENVIRONINDEX);
    lua_setfenv(state, -2);
    lua_call(state, 0, 1);
    return 1;
}

/* Expects package.preload on top of the stack. */
static void offer_module(lua_State *state, const struct embedded_file *file)
{
    const char *path = file->name + strlen(MODULE_DIRECTORY);
    size_t length = strlen(path) - strlen(ends_with(path, "/init.lua") ? "/init.lua" : ".lua");

    lua_pushlstring(state, path, length);
    luaL_gsub(state, lua_tostring(state, -1), "/", ".");
    lua_remove(state, -2);
    lua_pushlightuserdata(state, (void *)file);
    lua_pushcclosure(state, load_module, 1);
    lua_rawset(state, -3);
}

static int start_protected(lua_State *state)
{
    const struct embedded_file *declarations = embedded_find("surface.cdef");
    struct interpreter *interpreter = lua_touserdata(state, 1);

    /* Nearly all that the runtime makes while it loads is kept. */
    lua_gc(state, LUA_GCSTOP, 0);
    luaL_openlibs(state);
    lua_getglobal(state, "package");
    lua_getfield(state, -1, "preload");
    for (const struct embedded_file *file = embedded_files; file->name; file++) {
        if (starts_with(file->name, MODULE_DIRECTORY))
            offer_module(state, file);
    }

    lua_getfield(state, -2, "loaded");
    lua_createtable(state, 0, 2);
    lua_pushlightuserdata(state, interpreter->engine);
    lua_setfield(state, -2, "engine");
    lua_pushlightuserdata(state, interpreter->run);
    lua_setfield(state, -2, "run");
    lua_pushlstring(state, declarations->bytes, embedded_size(declarations));
    lua_setfield(state, -2, "declarations");
    lua_setfield(state, -2, "hookperf.boot");

    lua_getglobal(state, "require");
    lua_pushstring(state, RUNTIME_KEY);
    lua_call(state, 1, 1);
    lua_setfield(state, LUA_REGISTRYINDEX, RUNTIME_KEY);
    interpreter->inner = lua_newthread(state);
    luaL_ref(state, LUA_REGISTRYINDEX);
    lua_gc(state, LUA_GCRESTART, -1);
    budget_attach(state, interpreter->shared);
    return 0;
}

static int call_protected(lua_State *state)
{
    struct call *call = lua_touserdata(state, 1);

    lua_getfield(state, LUA_REGISTRYINDEX, RUNTIME_KEY);
    lua_getfield(state, -1, call->entry);
    lua_pushnumber(state, call->number);
    lua_pushlightuserdata(state, (void *)call->pointer);
    lua_call(state, 2, 1);
    call->refused = lua_isboolean(state, -1) && !lua_toboolean(state, -1);
    return 0;
}

/* Even pushing a string can throw, so all work on the state happens inside `function`. */
static int protect(lua_State *state, lua_CFunction function, void *argument)
{
    if (lua_cpcall(state, function, argument) == 0)
        return 0;
    fail("the Lua runtime failed: %s", lua_type(state, -1) == LUA_TSTRING
                                           ? lua_tostring(state, -1)
                                           : "an error without a message");
    lua_pop(state, 1);
    return -1;
}

static int run_call(lua_State *state, void *call)
{
    return protect(state, call_protected, call);
}

/* Closing runs the scripts' finalizers. */
static int run_close(lua_State *state, void *unused)
{
    (void)unused;
    budget_detach();
    children_watch(NULL);
    lua_close(state);
    return 0;
}

/* Runs what may run a script's code, under the watchdog and with a way out. */
static int supervise(struct interpreter *interpreter, int (*run)(lua_State *state, void *argument),
                     void *argument)
{
    sigjmp_buf landing;
    int cause = sigsetjmp(landing, false);

    if (cause) {
        watchdog_rest(interpreter->watchdog);
        interpreter->state = NULL;
        directory_leave();
        return last_resort_recover(cause);
    }
    last_resort_aim(&landing);
    watchdog_watch(interpreter->watchdog);

    int result = run(interpreter->state, argument);
    watchdog_rest(interpreter->watchdog);
    last_resort_aim(NULL);
    return result;
}

static int start(struct interpreter *interpreter)
{
    struct watchdog_alarms alarms = {budget_end_call, budget_end_finalizer, last_resort_abandon};

    stdio_install();
    interpreter->watchdog =
        watchdog_new(interpreter->shared, interpreter->shared->time_limit, alarms);
    if (!interpreter->watchdog)
        return -1;
    last_resort_install(interpreter->shared);
    children_watch(interpreter->shared);
    directory_watch(interpreter->shared);
    interpreter->state = luaL_newstate();
    if (!interpreter->state)
        return fail("there is not enough memory to start Lua");
    return protect(interpreter->state, start_protected, interpreter);
}

struct interpreter *interpreter_new(void *engine, void *run, struct hp_shared *shared)
{
    struct interpreter *interpreter = xzalloc(sizeof(*interpreter));

    *interpreter = (struct interpreter){.engine = engine, .run = run, .shared = shared};
    if (start(interpreter)) {
        interpreter_free(interpreter);
        return NULL;
    }
    return interpreter;
}

void interpreter_free(struct interpreter *interpreter)
{
    if (!interpreter)
        return;
    if (interpreter->state) {
        /* To the crash handlers, the finalizers are one more call of a script. */
        interpreter->shared->serial = (double)((uint64_t)interpreter->shared->serial | 1);
        interpreter->shared->running = "a finalizer";
        if (supervise(interpreter, run_close, NULL))
            log_failure();
    }
    children_watch(NULL);
    directory_watch(NULL);
    watchdog_free(interpreter->watchdog);
    free(interpreter);
}

bool interpreter_is_alive(const struct interpreter *interpreter)
{
    return interpreter && interpreter->state;
}

int interpreter_call(struct interpreter *interpreter, const char *entry, double number,
                     const void *pointer)
{
    struct call call = {entry, number, pointer, false};

    return supervise(interpreter, run_call, &call) ?: !call.refused;
}

bool interpreter_reenter(struct interpreter *interpreter, const char *entry, const void *pointer)
{
    struct call call = {entry, true, pointer, false};
    sig_atomic_t depth = own_code_depth;

    /* A module's time counts as that of the hook. */
    own_code_depth = 0;
    interpreter->shared->may_reenter = false;

    int result = protect(interpreter->inner, call_protected, &call);
    interpreter->shared->may_reenter = true;
    own_code_depth = depth;
    return result == 0 && !call.refused;
}
