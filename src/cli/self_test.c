#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/checkup.h"
#include "run/run.h"

#define PASSED 42
#define GIVE_UP_SECONDS 60

/* The checker stops the run with PASSED if the faulty hook ran, failed as it should, and is gone.
 */
static const char faulty[] = "local ctx = {}; package.loaded.self_test = ctx\n"
                             "hp.on('test', function(_, c) c.flag = 1234; %s end, { ctx = ctx })";
static const char checker[] =
    "local kind\n"
    "hp.on('fault', function(fault) kind = fault.kind end)\n"
    "hp.on('test', function()\n"
    "  local ran = package.loaded.self_test.flag == 1234\n"
    "  hp.stop(ran and kind == '%s' and #hp.hooks('test') == 1 and %d or 1)\n"
    "end)";

static const struct trial {
    const char *subject;
    const char *mistake;
    const char *kind; /* of the fault; NULL if it has to end scripting */
    uint64_t timeout;
} trials[] = {
    {"recovery: an error", "error('on purpose')", "error", 10 * SECOND},
    {"recovery: recursion", "local function f() return 1 + f() end f()", "error", 10 * SECOND},
    {"recovery: endless loop", "while true do end", "timeout", 50 * MILLISECOND},
    {"recovery: memory", "local t while true do t = { t } end", "memory", 10 * SECOND},
    {"recovery: wild pointer", "require('ffi').cast('int *', 8)[0] = 1", NULL, 10 * SECOND},
};

static bool is_contained(const struct trial *trial)
{
    struct script_choice scripts[] = {
        {xformat(faulty, trial->mistake), true},
        {xformat(checker, trial->kind ?: "", PASSED), true},
    };
    struct run_options options = {
        .scripts = {scripts, COUNT_OF(scripts), COUNT_OF(scripts)},
        .hook_timeout = trial->timeout,
        .hook_memory = 8 << 20,
    };
    bool faulted;

    return run_tests(&options, &faulted) == (trial->kind ? PASSED : EXIT_HOOK_FAULTED) && faulted;
}

/* In a process of its own, so that a failure to recover can be reported. */
static bool passes(const struct trial *trial)
{
    int status = 0;

    fflush(stdout);

    int pid = fork();
    if (pid == 0) {
        dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
        alarm(GIVE_UP_SECONDS);
        _exit(is_contained(trial) ? PASSED : 1);
    }
    return pid > 0 && waitpid(pid, &status, 0) == pid && WIFEXITED(status) &&
           WEXITSTATUS(status) == PASSED;
}

bool self_test_run(void)
{
    bool all_passed = true;

    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        bool passed = passes(&trials[i]);

        checkup_print(trials[i].subject, passed ? "ok" : "FAILED",
                      passed ? "" : "such a mistake could cost a recording; report this as a bug");
        all_passed &= passed;
    }
    return all_passed;
}
