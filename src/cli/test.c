#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/embedded.h"
#include "base/files.h"
#include "base/log.h"
#include "base/table.h"
#include "base/text.h"
#include "bpf/compile/cache.h"
#include "cli/commands.h"
#include "cli/run_flags.h"

#define MODULE_DIRECTORY "lua/"
/* Makes this the process in which hookperf.testing runs one script for a spec. */
#define STAGE_FLAG "--stage"

static const char usage[] =
    "Usage: hookperf test [busted arguments]\n\n"
    "Runs specs under LuaJIT, where they can require \"hookperf.testing\". With no argument, "
    "those\n"
    "are the files named *_spec.lua below spec/. `busted --help` shows the arguments.\n";

static int write_module(const char *directory, const struct embedded_file *file)
{
    AUTO_FREE char *path = xformat("%s/%s", directory, file->name + strlen(MODULE_DIRECTORY));

    if (file_allows(path, R_OK))
        return 0;
    for (char *slash = path + strlen(directory); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    return file_replace(path, file->bytes, embedded_size(file));
}

/* Specs get this program's own modules, so the two match wherever the program has been copied. */
static char *unpack_modules(void)
{
    AUTO_FREE char *cache = cache_directory();
    uint64_t hash = 0;

    if (!cache)
        return NULL;
    for (const struct embedded_file *file = embedded_files; file->name; file++)
        hash = hash_bytes(hash, file->bytes, embedded_size(file));

    char *directory = xformat("%s/lua-" HOOKPERF_VERSION "-%016" PRIx64, cache, hash);
    for (const struct embedded_file *file = embedded_files; file->name; file++) {
        if (starts_with(file->name, MODULE_DIRECTORY "hookperf/") &&
            write_module(directory, file)) {
            free(directory);
            return NULL;
        }
    }
    return directory;
}

/* Returns only if it fails. */
static int become_busted(char **argv)
{
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);

    if (!program)
        return fail_errno("cannot find hookperf's own file");

    AUTO_FREE char *modules = unpack_modules();
    if (!modules)
        return -1;

    AUTO_FREE char *runner = xformat("%s/hookperf/testing/busted.lua", modules);
    /* ";;" stands for LuaJIT's own path. */
    AUTO_FREE char *path =
        xformat("%s/?.lua;%s/?/init.lua;%s", modules, modules, getenv("LUA_PATH") ?: ";");

    setenv("LUA_PATH", path, true);
    setenv("HOOKPERF_BINARY", program, true);
    argv[0] = "luajit";
    argv[1] = runner;
    execvp(argv[0], argv);
    return fail("cannot run luajit: %m; install it, on Debian with `apt install luajit`");
}

/* Requests come on stdin, which is moved out of the way of the script and its children. */
static int take_channel(void)
{
    struct stat status;

    if (fstat(STDIN_FILENO, &status) || !S_ISSOCK(status.st_mode))
        return fail(STAGE_FLAG " is for hookperf.testing, which starts it by itself");

    int channel = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

    if (channel < 0 || dup2(nothing, STDIN_FILENO) < 0)
        return fail_errno("cannot take over stdin");
    return channel;
}

static int run_stage(int argc, char **argv)
{
    struct stage_options {
        struct common_options common;
        uint64_t target_pid;
    } options = {0};
    static const struct flag target_flags[] = {
        {0, "target", "PID", "hp.target.pid", store_count,
         offsetof(struct stage_options, target_pid)},
        {0, "cpus", "N", NULL, store_count, offsetof(struct common_options, run.cpu_count)},
        {0, "strict", NULL, NULL, store_true, offsetof(struct common_options, run.is_strict)},
        {0},
    };
    static const struct flag_group groups[] = {
        {NULL, script_flags, 0}, {NULL, target_flags, 0}, {0}};
    int channel = flags_parse(groups, argc, argv, &options) < 0 ? -1 : take_channel();
    int status = channel < 0 ? log_failure()
                             : run_to_end(&options.common.run,
                                          fed_source_new(channel, (int)options.target_pid));

    common_options_free(&options.common);
    return status;
}

int command_test(int argc, char **argv)
{
    const char *first = argv[2] ?: "";

    if (strcmp(first, STAGE_FLAG) == 0)
        return run_stage(argc - 2, argv + 2);
    if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0)
        return fputs(usage, stdout) < 0;
    become_busted(argv);
    return log_failure();
}
