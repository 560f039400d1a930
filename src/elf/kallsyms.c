#include "elf/kallsyms.h"

#include <string.h>

#include "base/files.h"

/* No sizes are listed, and wide gaps lie between the pieces of code. */
#define LONGEST_FUNCTION (128 << 10)

struct kallsyms_reader kallsyms_open(const char *path)
{
    return (struct kallsyms_reader){.file = fdopen(file_open_regular(path), "r")};
}

bool kallsyms_next(struct kallsyms_reader *reader)
{
    /* Each line is "address type name". A name that starts with $ only marks code or data. */
    for (char *line;
         reader->file && (line = fgets(reader->line, sizeof(reader->line), reader->file));) {
        reader->address = strtoull(line, &line, 16);
        *strchrnul(line, '\n') = '\0';
        reader->name = line + 3;
        if (strlen(line) > 3 && (reader->with_data || strchr("tTwW", line[1])) &&
            *reader->name != '$')
            return true;
    }
    return false;
}

void kallsyms_close(struct kallsyms_reader *reader)
{
    if (reader->file)
        fclose(reader->file);
}

const char *kallsyms_why_hidden(void)
{
    if (file_read_number("/proc/sys/kernel/kptr_restrict", 0) > 1)
        return "the kernel hides its symbols from everyone; sudo sysctl kernel.kptr_restrict=1";
    return "the kernel hides its symbols; run as root, or with CAP_SYSLOG, or: "
           "sudo sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1";
}

static int compare_addresses(const void *a, const void *b)
{
    return COMPARE(((const struct kernel_module *)a)->address,
                   ((const struct kernel_module *)b)->address);
}

kernel_modules kernel_modules_list(void)
{
    AUTO_FREE char *text = file_read_text("/proc/modules");
    kernel_modules modules = {0};

    /* Each line is: name, size, references, users, state, address. */
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && strstr(line, " 0x");) {
        struct kernel_module module = {.address = strtoull(strstr(line, " 0x"), NULL, 16)};

        snprintf(module.name, sizeof(module.name), "%s", strsep(&line, " "));
        module.size = strtoull(line, NULL, 10);
        array_push(&modules, module);
    }
    /* From Linux 6.4 the address is that of the code, but the size also counts data elsewhere. */
    array_sort(&modules, compare_addresses);
    for (size_t i = 1; i < modules.count; i++) {
        struct kernel_module *below = &modules.items[i - 1];

        below->size = MIN(below->size, modules.items[i].address - below->address);
    }
    return modules;
}

void kallsyms_load(struct kallsyms *kallsyms, const char *path)
{
    AUTO_KALLSYMS struct kallsyms_reader reader = kallsyms_open(path);

    while (kallsyms_next(&reader)) {
        const char *name = reader.name;
        uint64_t address = reader.address;

        if (!address)
            continue;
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
