#include "elf/dynamic.h"

#include "base/buffer.h"
#include "base/text.h"

static const char *read_loader(const struct elf_file *file)
{
    Elf_Data *data = elf_getdata(elf_file_section(file, ".interp", &(GElf_Shdr){0}), NULL);

    return data && data->d_buf && memchr(data->d_buf, 0, data->d_size) ? data->d_buf : NULL;
}

struct dynamic dynamic_read(const struct elf_file *file)
{
    GElf_Shdr header = {0};
    Elf_Data *data = elf_getdata(elf_file_section(file, ".dynamic", &header), NULL);
    GElf_Ehdr start;
    GElf_Dyn entry;
    struct dynamic dynamic = {
        .loader = read_loader(file),
        .is_program = gelf_getehdr(file->elf, &start) && start.e_type == ET_EXEC,
    };

    for (int i = 0; gelf_getdyn(data, i, &entry); i++) {
        const char *text = elf_strptr(file->elf, header.sh_link, entry.d_un.d_val);

        if (entry.d_tag == DT_NEEDED && text) {
            array_push(&dynamic.needed, text);
        } else if (entry.d_tag == DT_SONAME) {
            dynamic.name = text;
        } else if (entry.d_tag == DT_RUNPATH || (entry.d_tag == DT_RPATH && !dynamic.search_path)) {
            dynamic.search_path = text;
            dynamic.overrides_environment = entry.d_tag == DT_RPATH;
        } else if (entry.d_tag == DT_FLAGS_1) {
            dynamic.is_program |= (entry.d_un.d_val & DF_1_PIE) != 0;
        }
    }
    return dynamic;
}

char *dynamic_search_path(const struct dynamic *dynamic, const char *path)
{
    AUTO_FREE char *copy = xstrdup(dynamic->search_path ?: "");
    AUTO_BUFFER struct buffer list = {0};
    int origin = (int)((strrchr(path, '/') ?: path) - path);

    for (char *rest = copy, *directory; (directory = strsep(&rest, ":")) && *directory;) {
        bool is_near = starts_with(directory, "$ORIGIN") || starts_with(directory, "${ORIGIN}");

        buffer_printf(&list, "%s%.*s%s", list.size ? ":" : "", is_near ? origin : 0, path,
                      is_near ? strchrnul(directory, '/') : directory);
    }
    return xstrdup(buffer_text(&list));
}
