#include "elf/kallsyms.h"

#include <string.h>

#include "base/files.h"
#include "elf/build_id.h"

/* No sizes are listed, and wide gaps lie between the pieces of code. */
#define LONGEST_FUNCTION (128 << 10)

void kallsyms_load(struct kallsyms *kallsyms, const char *path)
{
    AUTO_BUFFER struct buffer text = {0};
    uint64_t inode;
    AUTO_CLOSE int fd = open_regular_file(path, &inode);

    if (fd < 0 || fd_read_all(fd, &text))
        return;
    /* Each line is "address type name". */
    for (char *rest = text.bytes, *line; (line = strsep(&rest, "\n"));) {
        uint64_t address = strtoull(line, &line, 16);

        if (!address || strlen(line) < 4 || !strchr("tTwW", line[1]) || line[3] == '$')
            continue;

        const char *name = line + 3;
        if (strcmp(name, "_text") == 0)
            kallsyms->text = address;
        else if (strcmp(name, "_stext") == 0)
            kallsyms->stext = address;
        symtab_add(strchr(name, '\t') ? &kallsyms->loaded : &kallsyms->image, name,
                   (struct symbol){.start = address});
    }
    symtab_sort(&kallsyms->image, LONGEST_FUNCTION);
    symtab_sort(&kallsyms->loaded, LONGEST_FUNCTION);
}

void kallsyms_free(struct kallsyms *kallsyms)
{
    symtab_free(&kallsyms->image);
    symtab_free(&kallsyms->loaded);
    *kallsyms = (struct kallsyms){0};
}
