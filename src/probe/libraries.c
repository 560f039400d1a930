#include "probe/libraries.h"

#include <libgen.h>
#include <unistd.h>

#include "base/text.h"

#define MOST_LIBRARIES 256

/* What a file's dynamic section says. The names are the file's. */
struct dynamic {
    ARRAY(const char *) needed;
    const char *name, *search_path;
    bool is_program;
};

static struct dynamic read_dynamic(const struct elf_file *file)
{
    GElf_Shdr header = {0};
    Elf_Data *data = elf_getdata(elf_file_section(file, ".dynamic", &header), NULL);
    GElf_Ehdr start;
    GElf_Dyn entry;
    struct dynamic dynamic = {.is_program =
                                  gelf_getehdr(file->elf, &start) && start.e_type == ET_EXEC};

    for (int i = 0; gelf_getdyn(data, i, &entry); i++) {
        const char *text = elf_strptr(file->elf, header.sh_link, entry.d_un.d_val);

        if (entry.d_tag == DT_NEEDED && text)
            array_push(&dynamic.needed, text);
        else if (entry.d_tag == DT_SONAME)
            dynamic.name = text;
        else if (entry.d_tag == DT_RUNPATH || entry.d_tag == DT_RPATH)
            dynamic.search_path = text;
        else if (entry.d_tag == DT_FLAGS_1)
            dynamic.is_program |= (entry.d_un.d_val & DF_1_PIE) != 0;
    }
    return dynamic;
}

/* `list` is the search path of the file at `user`. */
static bool open_needed(struct elf_file *file, const char *name, const char *list, const char *user)
{
    AUTO_FREE char *real_path = realpath(user, NULL);
    AUTO_FREE char *copy = xstrdup(list ?: "");
    const char *origin = dirname(real_path);

    for (char *rest = copy, *directory; (directory = strsep(&rest, ":")) && *directory;) {
        bool is_near = starts_with(directory, "$ORIGIN") || starts_with(directory, "${ORIGIN}");
        AUTO_FREE char *path = xformat("%s%s/%s", is_near ? origin : "",
                                       is_near ? strchrnul(directory, '/') : directory, name);

        if (elf_file_open(file, path))
            return true;
    }

    AUTO_FREE char *path = binary_search_path(name);
    return path && elf_file_open(file, path);
}

static bool is_listed(const struct libraries *libraries, const char *name)
{
    array_each (library, &libraries->list) {
        if (strcmp(library->name, name) == 0)
            return true;
    }
    return false;
}

static void add_needed(struct libraries *libraries, size_t user)
{
    AUTO_ARRAY struct dynamic dynamic = read_dynamic(&libraries->list.items[user].file);

    array_each (name, &dynamic.needed) {
        struct library library = {0};

        if (is_listed(libraries, *name))
            continue;
        if (libraries->list.count < MOST_LIBRARIES &&
            open_needed(&library.file, *name, dynamic.search_path,
                        libraries->list.items[user].file.path)) {
            library.name = xstrdup(*name);
            array_push(&libraries->list, library);
        } else {
            libraries->is_complete = false;
        }
    }
}

struct libraries libraries_find(struct binary *binary)
{
    AUTO_ARRAY struct dynamic dynamic = read_dynamic(&binary->file);
    /* What a static program holds cannot be told from its imports, nor what is preloaded. */
    struct libraries libraries = {.is_complete = dynamic.needed.count && !getenv("LD_PRELOAD") &&
                                                 access("/etc/ld.so.preload", F_OK)};

    array_push(&libraries.list, (struct library){xstrdup(dynamic.name ?: ""), binary->file,
                                                 dynamic.is_program, binary});
    for (size_t i = 0; i < libraries.list.count; i++)
        add_needed(&libraries, i);
    return libraries;
}

void libraries_free(struct libraries *libraries)
{
    array_each (library, &libraries->list) {
        free(library->name);
        if (library == libraries->list.items)
            continue;
        if (library->binary)
            binary_close(library->binary);
        free(library->binary);
        elf_file_close(&library->file);
    }
    array_free(&libraries->list);
}

struct binary *library_binary(struct library *library)
{
    if (!library->binary) {
        library->binary = xzalloc(sizeof(*library->binary));
        binary_open(library->binary, library->file.path);
    }
    return library->binary->file.elf ? library->binary : NULL;
}

bool library_is_system(const struct library *library)
{
    static const char *const names[] = {"libc.so",  "libm.so",  "libpthread.so",
                                        "libdl.so", "librt.so", "ld-linux"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (starts_with(library->name, names[i]))
            return true;
    }
    return false;
}
