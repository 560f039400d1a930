#include "script/budget.h"

#include <luajit.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "base/own_code.h"
#include "base/text.h"

/* LuaJIT is not proof against every failed allocation, so only large ones are ever refused. */
#define SMALLEST_REFUSED (1 << 20)

/*
 * LuaJIT can crash when a Lua stack overflows in compiled code, and does not check the C stack at
 * all. So recursion is ended earlier: when a Lua stack grows to its last size, which no table or
 * buffer has, or when Lua allocates far down the C stack.
 */
#define LAST_STACK_SIZE_LEAST (65500 * sizeof(double))
#define LAST_STACK_SIZE_BOUND (65536 * sizeof(double))
#define C_STACK_ASSUMED (8 << 20)

static struct {
    lua_State *state;
    struct hp_shared *shared;
    lua_Alloc allocate;
    void *arena;
    uintptr_t c_stack_floor;
    uint64_t heap;
    uint64_t next_heap_check;
    bool heap_check_due;
    volatile double overrun_serial;  /* of the call that is to be ended */
    volatile int overrun;            /* enum hp_overrun */
    volatile double ended_finalizer; /* the same two, for a finalizer */
    volatile int finalizer_overrun;
    double measured_finalizer;
    uint64_t heap_before_finalizer;
} budget;

static void end_call(enum hp_overrun overrun)
{
    if (budget.overrun_serial != budget.shared->serial || (int)overrun > budget.overrun)
        budget.overrun = overrun;
    budget.overrun_serial = budget.shared->serial;
}

/* Garbage does not count, so the verdict comes after a full collection. */
static void check_heap(lua_State *state)
{
    uint64_t limit = budget.shared->memory_limit;

    budget.heap_check_due = false;
    budget.next_heap_check = UINT64_MAX;
    budget.shared->collecting = true;
    lua_gc(state, LUA_GCCOLLECT, 0);
    /* What finalizers have let go of, or made, takes a second one. */
    if (budget.heap > limit)
        lua_gc(state, LUA_GCCOLLECT, 0);
    budget.shared->collecting = false;
    /* The margin keeps a heap just under the limit from being collected without pause. */
    budget.next_heap_check = MAX(limit, MIN(budget.heap, limit) + limit / 8);
    if (budget.heap > limit)
        end_call(HP_OVERRUN_MEMORY);
}

/* An error in the middle of the runtime's own bookkeeping would leave it half done. */
static bool may_throw_in(const char *source)
{
    return !starts_with(source, "=[hookperf") || starts_with(source, "=[hookperf.report") ||
           starts_with(source, "=[hookperf.repl");
}

static void throw_from(lua_State *state, lua_Debug *frame)
{
    if (lua_getinfo(state, "S", frame) && may_throw_in(frame->source)) {
        /* Not a string, to which every coroutine on the way out would add its position. */
        lua_pushnil(state);
        lua_error(state);
    }
}

static void enforce(lua_State *state, lua_Debug *frame)
{
    /* What is due to the call that a finalizer has interrupted waits until that call goes on. */
    if (budget.shared->finalizer) {
        if (budget.ended_finalizer == budget.shared->finalizer)
            throw_from(state, frame);
        return;
    }
    if (budget.heap_check_due && is_in_hook(budget.shared))
        check_heap(state);
    if (budget.overrun_serial != budget.shared->serial) {
        if (!budget.heap_check_due)
            lua_sethook(state, NULL, 0, 0);
        return;
    }
    budget.shared->overrun = budget.overrun;
    throw_from(state, frame);
}

/* Compiled code never calls a debug hook, but it does leave when the profiler's signal comes. */
static void arm_debug_hook(void)
{
    lua_sethook(budget.state, enforce, LUA_MASKCOUNT, 1);
    raise(SIGPROF);
}

void budget_end_call(enum hp_overrun overrun)
{
    if (budget.state && is_in_hook(budget.shared)) {
        end_call(overrun);
        arm_debug_hook();
    }
}

bool budget_is_ending_call(void)
{
    if (!budget.state)
        return false;
    return budget.shared->finalizer ? budget.ended_finalizer == budget.shared->finalizer
                                    : budget.overrun_serial == budget.shared->serial;
}

void budget_end_finalizer(enum hp_overrun overrun)
{
    if (budget.state && budget.shared->finalizer) {
        budget.finalizer_overrun = overrun;
        budget.ended_finalizer = budget.shared->finalizer;
        arm_debug_hook();
    }
}

int32_t hp_finalizer_overrun(void)
{
    OWN_CODE;
    return budget.ended_finalizer == budget.shared->finalizer ? budget.finalizer_overrun
                                                              : HP_OVERRUN_NONE;
}

static bool is_too_deep(size_t old_size, size_t size)
{
    return (old_size && size >= LAST_STACK_SIZE_LEAST && size < LAST_STACK_SIZE_BOUND) ||
           (uintptr_t)__builtin_frame_address(0) < budget.c_stack_floor;
}

/* Nothing is collected while a finalizer runs, so it is judged by all that it has allocated. */
static void watch_finalizer(uint64_t heap, size_t old_size, size_t size)
{
    if (budget.measured_finalizer != budget.shared->finalizer) {
        budget.measured_finalizer = budget.shared->finalizer;
        budget.heap_before_finalizer = budget.heap;
    }
    if (budget.ended_finalizer == budget.shared->finalizer)
        return;
    if (is_too_deep(old_size, size))
        budget_end_finalizer(HP_OVERRUN_STACK);
    else if (heap > budget.heap_before_finalizer + budget.shared->memory_limit)
        budget_end_finalizer(HP_OVERRUN_MEMORY);
}

/* Returns whether the block may grow. */
static bool watch_call(uint64_t heap, size_t old_size, size_t size)
{
    if (is_too_deep(old_size, size) && is_in_hook(budget.shared) &&
        budget.overrun_serial != budget.shared->serial) {
        end_call(HP_OVERRUN_STACK);
        arm_debug_hook();
    }
    if (heap > budget.next_heap_check) {
        bool refused = size >= SMALLEST_REFUSED && heap / 2 > budget.shared->memory_limit &&
                       is_in_hook(budget.shared);

        if (refused) {
            end_call(HP_OVERRUN_MEMORY);
            budget.shared->overrun = HP_OVERRUN_MEMORY;
        }
        if (refused || !budget.heap_check_due) {
            budget.heap_check_due = !refused;
            arm_debug_hook();
        }
        return !refused;
    }
    return true;
}

static void *allocate_counted(void *arena, void *memory, size_t old_size, size_t size)
{
    uint64_t heap = budget.heap - old_size + size;

    if (size > old_size && budget.shared->finalizer)
        watch_finalizer(heap, old_size, size);
    else if (size > old_size && !watch_call(heap, old_size, size))
        return NULL;
    memory = budget.allocate(arena, memory, old_size, size);
    if (memory || size == 0)
        budget.heap = heap;
    return memory;
}

static void ignore_profile(void *data, lua_State *state, int samples, int vm_state)
{
    (void)data, (void)state, (void)samples, (void)vm_state;
}

/* Under half way down, because a growing Lua stack is only reallocated each time it doubles. */
static uintptr_t c_stack_floor(void)
{
    struct rlimit limit = {.rlim_cur = C_STACK_ASSUMED};

    getrlimit(RLIMIT_STACK, &limit);
    return (uintptr_t)__builtin_frame_address(0) - MIN(limit.rlim_cur, C_STACK_ASSUMED) / 5 * 2;
}

void budget_attach(lua_State *state, struct hp_shared *shared)
{
    budget = (typeof(budget)){
        .state = state,
        .shared = shared,
        .heap = lua_gc(state, LUA_GCCOUNT, 0) * 1024ULL + lua_gc(state, LUA_GCCOUNTB, 0),
        .next_heap_check = shared->memory_limit,
        .c_stack_floor = c_stack_floor(),
        .overrun_serial = -1,
    };
    budget.allocate = lua_getallocf(state, &budget.arena);
    lua_setallocf(state, allocate_counted, budget.arena);

    /* Line mode puts a test for the profiler's signal into every trace. Its timer is not wanted. */
    luaJIT_profile_start(state, "li1000000", ignore_profile, NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
}

void budget_detach(void)
{
    if (!budget.state)
        return;
    lua_sethook(budget.state, NULL, 0, 0);
    lua_setallocf(budget.state, budget.allocate, budget.arena);
    budget.state = NULL;
}
