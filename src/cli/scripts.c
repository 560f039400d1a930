#include "cli/scripts.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "bpf/compile/compile.h"
#include "bpf/compile/lua_section.h"
#include "cli/dry_run.h"
#include "script/shipped.h"

#define SMALLEST_HEAP (1 << 20)

static int store_path(void *field, const char *text)
{
    array_push(&((struct script_options *)field)->scripts, (struct script_choice){text, false});
    return 0;
}

static int store_code(void *field, const char *text)
{
    array_push(&((struct script_options *)field)->scripts, (struct script_choice){text, true});
    return 0;
}

static int store_setting(void *field, const char *text)
{
    if (!strchr(text, '=') || *text == '=')
        return fail("'%s' is not NAME=VALUE", text);
    array_push(&((struct script_options *)field)->settings, text);
    return 0;
}

#define FIELD(name) offsetof(struct script_options, name)

const struct flag script_flags[] = {
    {'s', "script", "PATH|NAME", "run a script, BPF object or shipped hook; may be repeated",
     store_path, 0},
    {0, "lua", "CODE", "run Lua code, with `hp` in scope", store_code, 0},
    {0, "set", "NAME=VALUE", "set an option of a script", store_setting, 0},
    {0, "hook-timeout", "TIME", "how long one hook call may take (default: 1s)", store_time,
     FIELD(timeout)},
    {0, "hook-memory", "SIZE", "the Lua heap of all scripts (default: 1G)", store_size,
     FIELD(memory)},
    {0, "symfs", "DIRECTORY", "look for binaries below this directory", store_text, FIELD(symfs)},
    {0},
};

const struct flag general_flags[] = {
    {'q', "quiet", NULL, "say nothing but errors and faults", store_true, FIELD(quiet)},
    {'v', "verbose", NULL, "say what is being done", store_true, FIELD(verbose)},
    {'h', "help", NULL, "show this, or with -s the options of a script", store_true, FIELD(help)},
    {0},
};

void script_options_free(struct script_options *options)
{
    array_free(&options->scripts);
    array_free(&options->settings);
}

void scripts_set_log_level(const struct script_options *options)
{
    if (options->verbose)
        log_set_level(LOG_DETAIL);
    else if (options->quiet)
        log_set_level(LOG_ERROR);
}

/* The script of a BPF object is the Lua in it. `image` is the file's contents, and gets compiled.
 */
static int load_object(struct hp_engine *engine, struct hp_script script, struct buffer *image)
{
    AUTO_BUFFER struct buffer source = {0};
    AUTO_FREE char *source_path = NULL;

    if (ends_with(script.object, ".c") &&
        compile(&(struct compilation){.directory = script.directory, .path = script.object}, image))
        return -1;
    if (lua_section_read(image->bytes, image->size, &source, &source_path))
        return fail_within("cannot load %s", script.path);
    script.source = buffer_text(&source);
    script.size = source.size;
    script.source_path = ends_with(script.object, ".c") ? NULL : source_path;
    return engine_load(engine, &script);
}

static int load_file(struct hp_engine *engine, const char *path)
{
    AUTO_BUFFER struct buffer source = {0};

    if (shipped_is_name(path))
        return shipped_load(engine, path);
    if (file_read(path, &source))
        return fail(
            "cannot read the script %s: %m; -s takes the path of a Lua file or a BPF object", path);

    /* A script from a pipe, as in -s <(...), has no directory of its own. */
    AUTO_FREE char *file = realpath(path, NULL);
    AUTO_FREE char *directory = xstrdup(file ?: "/dev/null/");
    char *slash = strrchr(directory, '/');
    struct hp_script script = {.path = path, .directory = directory, .file = file};

    *slash = '\0';
    if (ends_with(slash + 1, ".c") || ends_with(slash + 1, ".o")) {
        script.object = slash + 1;
        return load_object(engine, script, &source);
    }
    script.source = buffer_text(&source);
    script.size = source.size;
    return engine_load(engine, &script);
}

static int load_code(struct hp_engine *engine, const char *code)
{
    AUTO_FREE char *directory = realpath(".", NULL);

    return engine_load(engine, &(struct hp_script){
                                   .path = "--lua",
                                   .directory = directory ?: ".",
                                   .source = code,
                                   .size = strlen(code),
                                   .is_inline = true,
                               });
}

static int run_top_levels(struct hp_engine *engine, const struct script_options *options)
{
    if (options->memory && options->memory < SMALLEST_HEAP)
        return fail("--hook-memory: Lua needs at least 1M");
    engine->hook_timeout = options->timeout ?: engine->hook_timeout;
    engine->shared.memory_limit = options->memory ?: engine->shared.memory_limit;
    array_each (setting, &options->settings) {
        if (engine_set(engine, *setting))
            return -1;
    }
    array_each (script, &options->scripts) {
        if (script->is_inline ? load_code(engine, script->text) : load_file(engine, script->text))
            return -1;
        if (engine->shared.stopped)
            break;
    }
    return 0;
}

int scripts_load(struct hp_engine *engine, const struct script_options *options)
{
    if (options->symfs && access(options->symfs, X_OK))
        return fail("--symfs: cannot use %s: %m; name a directory", options->symfs);
    engine->sources.symfs = options->symfs;
    if (run_top_levels(engine, options))
        return -1;
    return engine->shared.stopped ? 0 : engine_finish_loading(engine);
}

int scripts_print_help(const struct script_options *options, const char *usage,
                       const struct flag_group *groups)
{
    if (!options->scripts.count) {
        fputs(usage, stdout);
        flags_print(groups);
        return 0;
    }

    struct dry_run run;

    dry_run_init(&run);
    run.engine->shared.describing = true;

    int status = run_top_levels(run.engine, options) ? log_failure() : 0;
    if (status == 0) {
        array_each (script, &options->scripts)
            shipped_print_manual(script->text);
        engine_print_options(run.engine);
    }
    dry_run_destroy(&run);
    return status;
}
