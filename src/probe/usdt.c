#include "probe/usdt.h"

#include <fnmatch.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/text.h"
#include "probe/operand.h"

#define NOTE_OWNER "stapsdt"
#define NOTE_TYPE 3
#define LONGEST_LIST 2000

/* Three addresses, the second of which only prelinking needed, and three strings. */
static bool parse_note(const char *bytes, size_t size, struct usdt_note *note)
{
    const char **texts[] = {&note->provider, &note->name, &note->operands};
    uint64_t addresses[3];
    size_t at = sizeof(addresses);

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (at >= size || !memchr(bytes + at, '\0', size - at))
            return false;
        *texts[i] = bytes + at;
        at += strlen(bytes + at) + 1;
    }
    memcpy(addresses, bytes, sizeof(addresses));
    note->address = addresses[0];
    note->semaphore = addresses[2];
    return true;
}

static void read_notes(Elf_Data *data, usdt_notes *notes)
{
    size_t owner, contents;
    struct usdt_note note;
    GElf_Nhdr header;

    for (size_t at = 0; data && (at = gelf_getnote(data, at, &header, &owner, &contents));) {
        const char *bytes = data->d_buf;

        if (header.n_type == NOTE_TYPE && header.n_namesz == sizeof(NOTE_OWNER) &&
            memcmp(bytes + owner, NOTE_OWNER, sizeof(NOTE_OWNER)) == 0 &&
            parse_note(bytes + contents, header.n_descsz, &note))
            array_push(notes, note);
    }
}

static int fail_unknown(const struct binary *binary, const usdt_notes *all, const char *typed)
{
    AUTO_BUFFER struct buffer names = {0};
    struct suggestion suggestion = {.typed = typed};

    array_each (note, all) {
        AUTO_FREE char *name = xformat(" %s:%s,", note->provider, note->name);

        if (!strstr(buffer_text(&names), name) && names.size < LONGEST_LIST)
            buffer_printf(&names, "%s", name);
        name[strlen(name) - 1] = '\0';
        suggestion_consider(&suggestion, name + 1);
    }
    if (!names.size)
        return fail("%s has no static probes; use a uprobe on a function", binary->path);
    return fail("%s has no static probe '%s'%s; it has:%.*s", binary->path, typed, suggestion.hint,
                (int)names.size - 1, names.bytes);
}

int usdt_compare_names(const struct usdt_note *a, const struct usdt_note *b)
{
    return strcmp(a->provider, b->provider) ?: strcmp(a->name, b->name);
}

static int compare_notes(const void *left, const void *right)
{
    const struct usdt_note *a = left, *b = right;

    return usdt_compare_names(a, b) ?: COMPARE(a->address, b->address);
}

int usdt_find(const struct binary *binary, const char *provider, const char *name,
              usdt_notes *found)
{
    AUTO_FREE char *typed = xformat("%s:%s", provider, name);
    AUTO_ARRAY usdt_notes all = {0};
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->file.elf, section));) {
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_NOTE)
            read_notes(elf_getdata(section, NULL), &all);
    }
    array_each (note, &all) {
        /* The linker zeroes the address of a probe in code that it discarded. */
        if (note->address && fnmatch(provider, note->provider, 0) == 0 &&
            fnmatch(name, note->name, 0) == 0)
            array_push(found, *note);
    }
    array_sort(found, compare_notes);
    return found->count ? 0 : fail_unknown(binary, &all, typed);
}

/* `text` is SIZE@OPERAND, where a negative size means a signed value, and an f after it a
 * floating-point one. Old probes have no size. */
static bool parse_argument(const struct binary *binary, const struct usdt_note *note,
                           const char *text, struct variable *variable)
{
    struct asm_operand operand;
    char *rest;
    long size = strtol(text, &rest, 10);
    const char *at = strchr(text, '@');

    size = at ? size : -8;
    variable->is_float = at && *rest == 'f';
    variable->is_signed = size < 0 && !variable->is_float;
    variable->size = size >= -8 && size <= 8 ? labs(size) : 0;
    if ((at && at != rest + variable->is_float) ||
        (variable->is_float && variable->size < sizeof(float)) ||
        __builtin_popcount(variable->size) != 1 || !operand_parse(at ? at + 1 : text, &operand))
        return false;
    if (*operand.symbol) {
        uint64_t address = binary_find_variable(binary, operand.symbol, note->address);

        if (!address)
            return false;
        /* Only a program that is loaded where it was linked uses a symbol in any other way. */
        operand.number +=
            (int64_t)(address - (operand.base == ABI_PC_REGISTER ? note->address : 0));
    }

    bool is_constant = operand.base == NO_REGISTER;
    variable->shift = operand.shift;
    variable->place = (struct place){
        .base = is_constant ? BASE_CONSTANT : operand.base,
        .constant = is_constant ? operand.number : 0,
        .loads = operand.in_memory,
        .offsets = {is_constant ? 0 : operand.number},
        .index = operand.index,
        .scale = operand.scale,
    };
    return true;
}

static bool starts_with_size(const char *text)
{
    size_t length = strspn(text, "-0123456789f");

    return length && text[length] == '@';
}

/* An operand may have spaces, so it ends at the next size. Those without sizes have none. */
static size_t argument_length(const char *text)
{
    size_t length = strcspn(text, " ");

    while (starts_with_size(text) && text[length] && !starts_with_size(text + length + 1))
        length += 1 + strcspn(text + length + 1, " ");
    while (text[length - 1] == ' ')
        length--;
    return length;
}

void usdt_add_arguments(const struct binary *binary, const struct usdt_note *note,
                        variable_list *variables)
{
    for (const char *at = note->operands; *(at += strspn(at, " "));) {
        size_t length = argument_length(at);
        char name[32];

        snprintf(name, sizeof(name), "arg%zu", variables->count + 1);

        AUTO_FREE char *text = xstrndup(at, length);
        struct variable *variable = variable_add(variables, name, (struct place){0});
        if (!parse_argument(binary, note, text, variable))
            variable->absence = "is a thread's own variable, is wider than 64 bits, or is at a "
                                "label that the binary has no symbol for; `readelf -n` shows where";
        at += length;
    }
}
