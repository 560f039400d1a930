#include "probe/forecast.h"

#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "elf/dynamic.h"
#include "probe/libraries.h"
#include "probe/root.h"
#include "probe/search.h"

#define LIBRARY_PATH "LD_LIBRARY_PATH="
#define SEPARATORS " \t\n;&|()<>'\"`"
#define MOST_WORDS 256
#define SCRIPT_HEAD 4096 /* bytes; a wrapper is short */

struct forecast {
    string_list words, paths;
    const char *library_path;
};

/* Another program often starts the real one, as `env`, `taskset` and `sh -c` do. */
static void add_words(struct forecast *forecast, const char *text, const char *separators)
{
    AUTO_FREE char *copy = xstrdup(text ?: "");

    for (char *rest = copy, *word; (word = strsep(&rest, separators));) {
        bool is_new = *word && forecast->words.count < MOST_WORDS;

        array_each (known, &forecast->words)
            is_new &= strcmp(*known, word) != 0;
        if (is_new)
            array_push(&forecast->words, xstrdup(word));
    }
}

/* Its interpreter, and the paths that it names. Other words are too often no commands. */
static void add_script(struct forecast *forecast, const char *path)
{
    AUTO_CLOSE int fd = file_open_regular(path);
    char head[SCRIPT_HEAD + 1] = "";

    if (fd < 0 || read(fd, head, SCRIPT_HEAD) < 2 || !starts_with(head, "#!"))
        return;

    char *rest = head + strlen("#!");
    add_words(forecast, strsep(&rest, "\n"), SEPARATORS);
    for (const char *word; (word = strsep(&rest, SEPARATORS));) {
        if (strchr(word, '/'))
            add_words(forecast, word, "");
    }
}

static void add_file(struct forecast *forecast, const char *path)
{
    AUTO_ELF_FILE struct elf_file file;

    if (!elf_file_open(&file, path)) {
        add_script(forecast, path);
        return;
    }

    AUTO_DYNAMIC struct dynamic dynamic = dynamic_read(&file);
    struct libraries libraries = libraries_of_program(&file, forecast->library_path);

    array_each (library, &libraries.list)
        array_push(&forecast->paths, xstrdup(library->file.path));
    if (dynamic.loader)
        array_push(&forecast->paths, xstrdup(dynamic.loader));
    libraries_free(&libraries);
}

static void follow_word(struct forecast *forecast, const char *word)
{
    if (starts_with(word, LIBRARY_PATH)) {
        forecast->library_path = word + strlen(LIBRARY_PATH);
    } else if (strchr(word, '=')) {
        add_words(forecast, strchr(word, '=') + 1, ":");
    } else if (!strpbrk(word, "*?[")) {
        AUTO_FREE char *path = search_by_name(OWN_ROOT, word);

        add_file(forecast, path ?: word);
    }
}

string_list forecast_files(char **command)
{
    struct forecast forecast = {.library_path = getenv("LD_LIBRARY_PATH")};
    AUTO_FREE char *preloads = file_read_text("/etc/ld.so.preload");

    for (char **word = command; *word; word++) {
        if (word == command || file_allows(*word, F_OK))
            add_words(&forecast, *word, "");
        else
            add_words(&forecast, *word, SEPARATORS);
    }
    add_words(&forecast, getenv("LD_PRELOAD"), " :");
    add_words(&forecast, preloads, " \t\n:");
    /* The list grows on the way. */
    for (size_t i = 0; i < forecast.words.count; i++)
        follow_word(&forecast, forecast.words.items[i]);
    string_list_free(&forecast.words);
    return forecast.paths;
}
