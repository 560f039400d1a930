#include "elf/go_table.h"

#include <stddef.h>

#include "base/log.h"
#include "elf/section.h"

/* The layouts are those of Go's runtime/symtab.go, for 64-bit machines. */
#define GO_1_18 0xfffffff0
#define GO_1_20 0xfffffff1
#define WORD 8UL
#define MODULE_TEXT 22
#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3
#define CALLS_TO_TRY 32

struct header {
    uint32_t magic;
    uint16_t zero;
    uint8_t instruction_unit, pointer_size;
    uint64_t function_count, file_count, text;
    uint64_t names, units, files, values, functions; /* offsets from the header */
};

/* How a function's description starts. */
struct function {
    uint32_t entry, name, arguments, defer_return, stack_sizes, files, lines, pcdata_count, unit;
};

/* What differs between the versions. */
struct layout {
    uint64_t function_size;
    uint64_t module_funcdata[2]; /* an index of words. Go 1.27 moved it, with the same magic */
    uint64_t call_size, call_name, call_site;
};

static const struct layout before_1_20 = {40, {38, 38}, 20, 12, 16};
static const struct layout since_1_20 = {44, {40, 43}, 16, 4, 8};

struct go_table {
    struct section section, other_section; /* what the next two borrow */
    struct section bytes, funcdata;
    struct header header;
    const struct layout *layout;
    uint64_t text;
    char *strange_file; /* until the user is told: its name, if its inlined calls make no sense */
};

static bool calls_make_sense(const struct go_table *table);

bool go_built(const struct elf_file *file)
{
    return section_exists(file, ".go.buildinfo");
}

/* The names end at a NULL. A function in assembly has a suffix in the table of symbols. */
static bool is_among(const char *function, const char *const *names)
{
    for (; *names; names++) {
        size_t length = strlen(*names);

        if (strncmp(function, *names, length) == 0 &&
            (!function[length] || strcmp(function + length, ".abi0") == 0))
            return true;
    }
    return false;
}

bool go_switches_stacks(const char *function)
{
    static const char *const names[] = {
        "runtime.asmcgocall",
        "runtime.cgocallback",
        "runtime.systemstack",
        "runtime.morestack",
        "runtime.nanotime1",
        "runtime.walltime",
        "runtime.vgetrandom1",
        "time.now",
        "racecall",
        NULL,
    };

    return is_among(function, names);
}

bool go_starts_stack(const char *function)
{
    static const char *const names[] = {
        "runtime.goexit", "runtime.mstart", "runtime.rt0_go", "runtime.mcall", NULL,
    };

    return is_among(function, names);
}

static struct section rest_of(struct section whole, uint64_t offset)
{
    return section_slice(whole, offset, whole.size - offset);
}

static bool is_header(const struct header *header, size_t room)
{
    return (header->magic == GO_1_18 || header->magic == GO_1_20) && !header->zero &&
           header->pointer_size == WORD && header->names >= sizeof(*header) &&
           header->functions < room && header->function_count < (room - header->functions) / 8;
}

/* Returns the table's address, or zero. A C linker merges its section into another. */
static uint64_t find_table(struct go_table *table, const struct elf_file *file)
{
    static const char *const names[] = {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"};
    GElf_Shdr found;

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!elf_file_section(file, names[i], &found))
            continue;
        table->section = section_read(file, names[i]);
        for (size_t at = 0; at + sizeof(table->header) <= table->section.size; at += WORD) {
            memcpy(&table->header, table->section.bytes + at, sizeof(table->header));
            table->bytes = rest_of(table->section, at);
            if (is_header(&table->header, table->bytes.size))
                return found.sh_addr + at;
        }
        break;
    }
    return 0;
}

/* In a position-independent program, some linkers leave it to the loader to fill in pointers. */
static void fill_in_pointers(const struct elf_file *file, struct section data, uint64_t address)
{
    GElf_Shdr header;
    Elf_Data *all = elf_getdata(elf_file_section(file, ".rela.dyn", &header)
                                    ?: elf_file_section(file, ".rela", &header),
                                NULL);
    GElf_Rela one;

    for (int i = 0; all && gelf_getrela(all, i, &one); i++) {
        struct section word = section_slice(data, one.r_offset - address, WORD);

        if (word.bytes && GELF_R_SYM(one.r_info) == STN_UNDEF)
            memcpy(word.bytes, &one.r_addend, WORD);
    }
}

static void read_funcdata(struct go_table *table, const struct elf_file *file, uint64_t address,
                          uint64_t table_address)
{
    static const char *const names[] = {".rodata", ".data.rel.ro"};
    GElf_Shdr header;

    table->funcdata = rest_of(table->bytes, address - table_address);
    for (size_t i = 0; i < COUNT_OF(names) && !table->funcdata.bytes; i++) {
        if (elf_file_section(file, names[i], &header) &&
            address - header.sh_addr < header.sh_size) {
            free(table->other_section.bytes);
            table->other_section = section_read(file, names[i]);
            table->funcdata = rest_of(table->other_section, address - header.sh_addr);
        }
    }
}

static void find_funcdata(struct go_table *table, const struct elf_file *file,
                          struct section module, uint64_t table_address)
{
    const struct layout *layout = table->layout;

    for (size_t i = 0; i < COUNT_OF(layout->module_funcdata); i++) {
        read_funcdata(table, file, section_number(module, layout->module_funcdata[i] * WORD, WORD),
                      table_address);
        if (calls_make_sense(table))
            return;
    }
    table->funcdata = (struct section){0};
    table->strange_file = xstrdup(file->path ?: "");
}

/* The runtime's moduledata says where the code and the inlined calls are. It points at the table.
 */
static bool read_module(struct go_table *table, const struct elf_file *file, uint64_t address)
{
    const char *name = section_exists(file, ".go.module") ? ".go.module" : ".noptrdata";
    AUTO_SECTION struct section data = section_read(file, name);
    GElf_Shdr header;

    if (!elf_file_section(file, name, &header))
        return false;
    fill_in_pointers(file, data, header.sh_addr);
    for (size_t at = 0; at < data.size; at += WORD) {
        if (section_number(data, at, WORD) == address &&
            section_number(data, at + WORD, WORD) == address + table->header.names) {
            table->text = section_number(data, at + MODULE_TEXT * WORD, WORD);
            find_funcdata(table, file, rest_of(data, at), address);
            return true;
        }
    }
    return false;
}

struct go_table *go_table_new(const struct elf_file *file)
{
    if (!go_built(file))
        return NULL;

    struct go_table *table = xzalloc(sizeof(*table));
    uint64_t address = find_table(table, file);

    table->layout = table->header.magic == GO_1_18 ? &before_1_20 : &since_1_20;
    if (address && read_module(table, file, address))
        return table;
    go_table_free(table);
    return NULL;
}

size_t go_table_size(const struct go_table *table)
{
    return table ? table->section.size + table->other_section.size : 0;
}

void go_table_free(struct go_table *table)
{
    if (!table)
        return;
    free(table->section.bytes);
    free(table->other_section.bytes);
    free(table->strange_file);
    free(table);
}

static uint32_t number_at(const struct go_table *table, uint64_t offset)
{
    return section_number(table->bytes, offset, 4);
}

/* NULL unless a string starts there. */
static const char *string_at(const struct go_table *table, uint64_t strings, uint32_t offset)
{
    const char *text = section_slice(table->bytes, strings + offset, 1).bytes;

    return text && *text && (!offset || section_number(table->bytes, strings + offset - 1, 1) == 0)
               ? text
               : NULL;
}

/* The list of functions has a start and a description for each, and then the end of the last. */
static uint64_t start_of(const struct go_table *table, uint64_t index)
{
    return table->text + number_at(table, table->header.functions + 8 * index);
}

static uint64_t description_of(const struct go_table *table, uint64_t index)
{
    return table->header.functions + number_at(table, table->header.functions + 8 * index + 4);
}

#define MEMBER(table, description, member) \
    number_at(table, (description) + offsetof(struct function, member))

void go_table_add_symbols(const struct go_table *table, struct symtab *symtab)
{
    for (uint64_t i = 0; i < table->header.function_count; i++) {
        const char *name =
            string_at(table, table->header.names, MEMBER(table, description_of(table, i), name));
        uint64_t start = start_of(table, i), end = start_of(table, i + 1);

        if (name && start < end)
            symtab_add(
                symtab, name,
                (struct symbol){.start = start, .size = end - start, .binding = BINDING_LOCAL});
    }
}

static uint32_t next_varint(const struct go_table *table, uint64_t *at)
{
    uint32_t value = 0, byte = 0x80;

    for (int shift = 0; shift < 32 && (byte & 0x80); shift += 7) {
        byte = section_number(table->bytes, (*at)++, 1);
        value |= (byte & 0x7f) << shift;
    }
    return value;
}

/* A list has pairs: a change to the value, and for how long it then holds. -1 stands for none. */
static int32_t value_at(const struct go_table *table, uint32_t list, uint64_t pc)
{
    uint64_t at = table->header.values + list, end = 0;
    uint32_t value = -1;

    for (bool is_first = true; list; is_first = false) {
        uint32_t change = next_varint(table, &at);

        if (!change && !is_first)
            break;
        value += (change >> 1) ^ -(change & 1);
        end += (uint64_t)next_varint(table, &at) * table->header.instruction_unit;
        if (pc < end)
            return (int32_t)value;
    }
    return -1;
}

static struct source_frame position_at(const struct go_table *table, uint64_t function, uint64_t pc)
{
    int64_t file = value_at(table, MEMBER(table, function, files), pc);
    int32_t line = value_at(table, MEMBER(table, function, lines), pc);
    uint32_t name =
        number_at(table, table->header.units + 4 * (MEMBER(table, function, unit) + file));

    return (struct source_frame){
        .file = file < 0 ? NULL : string_at(table, table->header.files, name),
        .line = MAX(line, 0),
    };
}

struct inlined_calls {
    uint32_t indexes; /* the list that says which of them each instruction is in; zero for none */
    uint64_t tree;    /* where the first is in the funcdata */
};

/* After a description come the offsets of its lists of values, and then those of its other data. */
static struct inlined_calls calls_in(const struct go_table *table, uint64_t function)
{
    uint64_t lists = function + table->layout->function_size;
    uint64_t list_count = MEMBER(table, function, pcdata_count);

    if (list_count <= PCDATA_INLINE_INDEX ||
        section_number(table->bytes, lists - 1, 1) <= FUNCDATA_INLINE_TREE)
        return (struct inlined_calls){0};
    return (struct inlined_calls){
        number_at(table, lists + 4UL * PCDATA_INLINE_INDEX),
        number_at(table, lists + 4 * (list_count + FUNCDATA_INLINE_TREE))};
}

/* Whether the funcdata is the true one: a call there has a name, and a place in its function. */
static bool calls_make_sense(const struct go_table *table)
{
    int tried = 0, sensible = 0;

    for (uint64_t i = 0; i < table->header.function_count && tried < CALLS_TO_TRY; i++) {
        struct inlined_calls calls = calls_in(table, description_of(table, i));
        uint32_t name = section_number(table->funcdata, calls.tree + table->layout->call_name, 4);
        uint32_t site = section_number(table->funcdata, calls.tree + table->layout->call_site, 4);

        if (!calls.indexes)
            continue;
        tried++;
        sensible += name && string_at(table, table->header.names, name) &&
                    site < start_of(table, i + 1) - start_of(table, i);
    }
    return 8 * sensible >= 7 * tried;
}

static void add_frames(const struct go_table *table, uint64_t function, uint64_t pc,
                       source_frames *frames)
{
    const struct layout *layout = table->layout;
    struct inlined_calls calls = calls_in(table, function);
    size_t before = frames->count;

    for (int32_t inner = INT32_MAX, index; (index = value_at(table, calls.indexes, pc)) >= 0;
         inner = index) {
        uint64_t call = calls.tree + index * layout->call_size;
        struct source_frame frame = position_at(table, function, pc);

        frame.function = string_at(table, table->header.names,
                                   section_number(table->funcdata, call + layout->call_name, 4));
        /* A caller comes before its calls. Otherwise the layout is not one that we know. */
        if (!frame.function || index >= inner || call >= table->funcdata.size) {
            frames->count = before;
            return;
        }
        array_push(frames, frame);
        pc = section_number(table->funcdata, call + layout->call_site, 4);
    }
    array_push(frames, position_at(table, function, pc));
}

void go_table_find(struct go_table *table, uint64_t address, source_frames *frames)
{
    uint64_t low = 0, high = table->header.function_count;

    if (table->strange_file)
        log_notice("%s is from a version of Go whose tables hookperf does not know, so its inlined "
                   "code has no lines; build it without -ldflags=-s or -w",
                   table->strange_file);
    free(table->strange_file);
    table->strange_file = NULL;
    if (address < start_of(table, low) || address >= start_of(table, high))
        return;
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;

        *(start_of(table, middle) <= address ? &low : &high) = middle;
    }
    add_frames(table, description_of(table, low), address - start_of(table, low), frames);
}
