#include "symbols/kallsyms.h"

#include <string.h>

#include "base/files.h"

void kallsyms_load(struct symtab *symtab)
{
    AUTO_BUFFER struct buffer text = {0};
    uint32_t line_number = 0;

    file_read("/proc/kallsyms", &text);
    /* Each line is "address type name", and for a module "\t[module]" after that. */
    for (char *rest = text.bytes, *line; (line = strsep(&rest, "\n"));) {
        uint64_t address = strtoull(line, &line, 16);

        if (!address || strlen(line) < 4 || !strchr("tTwW", line[1]))
            continue;
        line += 3;
        /* Of several names for one address, perf shows the last. */
        symtab_add(symtab, strsep(&line, "\t"),
                   (struct symbol){.start = address, .rank = line_number++});
    }
    symtab_sort(symtab);
}
