/* Finds and reads a script, for -s, --lua, .load and .reload alike. */
#include <unistd.h>

#include "base/embedded.h"
#include "base/files.h"
#include "base/own_code.h"
#include "base/text.h"
#include "bpf/compile/compile.h"
#include "bpf/compile/lua_section.h"
#include "script/surface.h"
#include "script/tools.h"

static int read_inline(struct hp_script *script, const char *code, struct buffer *source)
{
    script->path = xstrdup("--lua");
    script->directory = realpath(".", NULL) ?: xstrdup(".");
    buffer_printf(source, "%s", code);
    return 0;
}

/* The script of a BPF object is the Lua in it, which replaces the file's contents in `source`. */
static int read_object(struct hp_script *script, struct buffer *source)
{
    AUTO_BUFFER struct buffer image = *source;
    AUTO_FREE char *c_path = NULL;
    bool is_c = ends_with(script->object, ".c");

    *source = (struct buffer){0};
    if (is_c &&
        compile(&(struct compilation){.directory = script->directory, .path = script->object},
                &image))
        return -1;
    if (lua_section_read(image.bytes, image.size, source, &c_path))
        return fail_within("cannot load %s", script->path);
    script->source_path = c_path && !is_c ? xstrdup(c_path) : NULL;
    return 0;
}

static int read_file(struct hp_script *script, const char *given, struct buffer *source)
{
    AUTO_FREE char *in_folder =
        xformat("%.*s" FOLDER_SCRIPT, (int)strlen(given) - ends_with(given, "/"), given);
    const char *path = file_allows(in_folder, F_OK) ? in_folder : given;

    if (file_read(path, source))
        return fail("cannot read the script %s: %m; give the path of a Lua file or a BPF object",
                    path);
    script->path = xstrdup(path);
    /* A script from a pipe, as in -s <(...), has no file or directory of its own. */
    script->file = realpath(path, NULL);

    const char *file = script->file ?: "/dev/null/";
    const char *name = strrchr(file, '/') + 1;

    script->directory = xstrndup(file, name - 1 - file);
    if (!ends_with(name, ".c") && !ends_with(name, ".o"))
        return 0;
    script->object = xstrdup(name);
    return read_object(script, source);
}

static int read_tool(struct hp_script *script, const char *name, struct buffer *source)
{
    struct tool tool;

    if (tools_find(name, &tool))
        return -1;

    AUTO_FREE char *path = tool.path;
    if (path)
        return read_file(script, path, source);
    script->path = xstrdup(tool.shipped->name + strlen(EMBEDDED_HOOKS "/"));
    script->directory =
        xstrndup(tool.shipped->name, basename(tool.shipped->name) - 1 - tool.shipped->name);
    buffer_append(source, tool.shipped->bytes, embedded_size(tool.shipped));
    return 0;
}

struct hp_script *hp_script_read(const char *text, bool is_inline)
{
    OWN_CODE;
    struct hp_script *script = xzalloc(sizeof(*script));
    struct buffer source = {0};
    int result = (is_inline             ? read_inline
                  : tools_is_name(text) ? read_tool
                                        : read_file)(script, text, &source);

    script->source = source.bytes ?: xstrdup("");
    script->size = source.size;
    if (result == 0)
        return script;
    hp_script_free(script);
    return NULL;
}

void hp_script_free(struct hp_script *script)
{
    OWN_CODE;
    free(script->path);
    free(script->directory);
    free(script->file);
    free(script->source);
    free(script->object);
    free(script->source_path);
    free(script);
}

void hp_print_manual(const char *source)
{
    OWN_CODE;
    tools_print_manual(source);
}
