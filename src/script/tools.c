#include "script/tools.h"

#include <luaconf.h>
#include <stdio.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/printable.h"
#include "base/text.h"

#define ROCK_PREFIX "/hookperf/tools"

bool tools_is_name(const char *text)
{
    return !strpbrk(text, "/.");
}

/* As for a script's modules, relative entries are left out. */
static void add_lua_directories(string_list *directories, const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);

    for (char *rest = copy, *entry; (entry = strsep(&rest, ";"));) {
        if (*entry == '/' && ends_with(entry, "/?.lua"))
            array_push(directories,
                       xformat("%.*s" ROCK_PREFIX, (int)(strlen(entry) - strlen("/?.lua")), entry));
    }
}

static string_list list_directories(void)
{
    AUTO_FREE char *own = xstrdup(getenv("HOOKPERF_PATH") ?: "");
    const char *lua_path = getenv("LUA_PATH") ?: ";;";
    string_list directories = {0};

    for (char *rest = own, *entry; (entry = strsep(&rest, ":"));) {
        if (*entry)
            array_push(&directories, xstrdup(entry));
    }
    if (getenv("HOME"))
        array_push(&directories, xformat("%s/.local/share/hookperf/tools", getenv("HOME")));
    add_lua_directories(&directories, lua_path);
    if (strstr(lua_path, ";;"))
        add_lua_directories(&directories, LUA_PATH_DEFAULT);
    return directories;
}

/* A tool with private modules is a folder. */
static const char *const tool_forms[] = {".lua", FOLDER_SCRIPT};

static bool find(const char *name, struct tool *tool)
{
    AUTO_STRINGS string_list directories = list_directories();

    *tool = (struct tool){0};
    for (size_t form = 0; form < COUNT_OF(tool_forms) && !tool->shipped; form++) {
        AUTO_FREE char *embedded = xformat(EMBEDDED_HOOKS "/%s%s", name, tool_forms[form]);

        tool->shipped = embedded_find(embedded);
    }
    array_each (directory, &directories) {
        for (size_t form = 0; form < COUNT_OF(tool_forms) && !tool->shipped && !tool->path;
             form++) {
            AUTO_FREE char *path = xformat("%s/%s%s", *directory, name, tool_forms[form]);

            tool->path = file_allows(path, F_OK) ? xstrdup(path) : NULL;
        }
    }
    return tool->shipped || tool->path;
}

/* `file` is a path from a directory of tools. */
static void add_name(string_list *names, const char *file)
{
    AUTO_FREE char *name = xstrndup(file, strcspn(file, "./"));

    array_each (known, names) {
        if (strcmp(*known, name) == 0)
            return;
    }
    for (size_t form = 0; form < COUNT_OF(tool_forms); form++) {
        if (strcmp(file + strlen(name), tool_forms[form]) == 0 && !ends_with(name, "_spec"))
            array_push(names, xstrdup(name));
    }
}

string_list tools_names(void)
{
    AUTO_STRINGS string_list directories = list_directories();
    string_list names = {0};

    for (const struct embedded_file *file = embedded_files; file->name; file++) {
        if (starts_with(file->name, EMBEDDED_HOOKS "/"))
            add_name(&names, file->name + strlen(EMBEDDED_HOOKS "/"));
    }
    array_each (directory, &directories) {
        AUTO_STRINGS string_list files = directory_list("%s", *directory);

        array_each (file, &files) {
            AUTO_FREE char *script = xformat("%s/%s" FOLDER_SCRIPT, *directory, *file);

            add_name(&names, file_allows(script, F_OK) ? script + strlen(*directory) + 1 : *file);
        }
    }
    return names;
}

int tools_find(const char *name, struct tool *tool)
{
    if (find(name, tool))
        return 0;

    AUTO_BUFFER struct buffer known = {0};
    AUTO_STRINGS string_list names = tools_names();
    struct suggestion suggestion = {.typed = name};

    array_each (other, &names) {
        buffer_printf(&known, "%s%s", known.size ? ", " : "", *other);
        suggestion_consider(&suggestion, *other);
    }
    return fail("there is no shipped tool '%s'%s, and no installed tool; for a file, give its "
                "path, as in -s ./%s. The tools are: %s",
                name, suggestion.hint, name, buffer_text(&known));
}

static const char *next_line(const char *line)
{
    return line + strcspn(line, "\n") + (strchr(line, '\n') != NULL);
}

static const char *first_line(const char *source)
{
    source += starts_with(source, "\xef\xbb\xbf") ? 3 : 0;
    return starts_with(source, "#!") ? next_line(source) : source;
}

static bool is_manual(const char *line)
{
    return starts_with(line, "--") && !starts_with(line, "--[[");
}

static void print_comment(const char *line)
{
    const char *start = line + strspn(line, "-");
    AUTO_FREE char *text =
        xstrndup(start + (*start == ' '), strcspn(start + (*start == ' '), "\r\n"));
    AUTO_FREE char *shown = printable_copy(text);

    puts(shown);
}

static void print_entry(const char *indent, const char *name)
{
    AUTO_BUFFER struct buffer contents = {0};
    AUTO_FREE char *shown = printable_copy(name);
    struct tool tool;

    if (find(name, &tool) && tool.path)
        file_read(tool.path, &contents);

    const char *line = first_line(tool.shipped ? tool.shipped->bytes : buffer_text(&contents));
    printf("%s%-*s ", indent, TOOL_NAME_WIDTH, shown);
    print_comment(is_manual(line) ? line : "");
    free(tool.path);
}

void tools_print_list(void)
{
    AUTO_STRINGS string_list names = tools_names();

    array_each (name, &names)
        print_entry("", *name);
}

static const struct {
    const char *heading, *tools; /* each between blanks */
} subjects[] = {
    {"Profiles", " diff flamegraph folded pprof timeline top "},
    {"Latency and waiting", " funclatency locks offcpu runqlat runqlen slowcall syscalls threads "},
    {"Processes and memory", " capable execsnoop killsnoop memleak oomkill "},
    {"Files and disks",
     " biolatency biosnoop filetop fslatency opensnoop statsnoop syncsnoop vfsstat "},
    {"Network", " gethostlatency tcpaccept tcpconnect tcpdrop tcplife tcpretrans "},
    {"Samples for other programs", " jsonl metrics "},
    {"Other tools", ""},
};

static size_t subject_of(const char *name)
{
    AUTO_FREE char *word = xformat(" %s ", name);
    size_t subject = 0;

    while (subject < COUNT_OF(subjects) - 1 && !strstr(subjects[subject].tools, word))
        subject++;
    return subject;
}

void tools_print_by_subject(void)
{
    AUTO_STRINGS string_list names = tools_names();

    for (size_t subject = 0; subject < COUNT_OF(subjects); subject++) {
        size_t count = 0;

        array_each (name, &names) {
            if (subject_of(*name) != subject)
                continue;
            if (count++ == 0)
                printf("\n%s:\n", subjects[subject].heading);
            print_entry("  ", *name);
        }
    }
}

void tools_print_manual(const char *source)
{
    const char *first = first_line(source);

    for (const char *line = first; is_manual(line); line = next_line(line))
        print_comment(line);
    if (is_manual(first))
        putchar('\n');
}
