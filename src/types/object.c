#include "types/object.h"

#include "types/dwarf.h"

struct object_types {
    struct btf_types *btf;
    const void *image; /* NULL once its DWARF has been looked for */
    size_t image_size;
    struct debug_info *debug_info;
    struct dwarf_types *dwarf;
};

struct object_types *object_types_new(const struct btf *btf, const void *image, size_t size)
{
    struct object_types *types = xzalloc(sizeof(*types));

    *types = (struct object_types){.btf = btf_types_new(btf), .image = image, .image_size = size};
    return types;
}

void object_types_free(struct object_types *types)
{
    if (!types)
        return;
    btf_types_free(types->btf);
    dwarf_types_free(types->dwarf);
    debug_info_free(types->debug_info);
    free(types);
}

const struct hp_type *object_types_get(struct object_types *types, uint32_t id)
{
    return id ? btf_types_get(types->btf, id) : NULL;
}

/*
 * The file is relocatable, but types need no relocating: their references are to the start of a
 * section, and BPF keeps the addend in place.
 */
static void open_dwarf(struct object_types *types)
{
    AUTO_ELF_FILE struct elf_file file = {0};

    if (types->image && elf_file_open_image(&file, types->image, types->image_size))
        types->debug_info = debug_info_new(&file, NULL, (struct debug_places){0}, DWARF_FOR_VALUES);
    if (types->image && types->debug_info)
        types->dwarf = dwarf_types_new(types->debug_info);
    types->image = NULL;
}

const struct hp_type *object_types_find(struct object_types *types, const char *text)
{
    struct type_search search = {.wanted.typed = type_without_keyword(text),
                                 .is_tag = type_without_keyword(text) != text,
                                 .in_functions = true};
    const char *name;

    for (uint32_t id = 0; (id = btf_types_next(types->btf, id, BTF_NAMED_TYPES, &name));) {
        const struct hp_type *type = btf_types_get(types->btf, id);

        if (strcmp(name, search.wanted.typed) == 0 && !hp_type_describe(type)->is_incomplete)
            return type;
        suggestion_consider(&search.wanted, name);
    }
    open_dwarf(types);

    const struct hp_type *found = types->dwarf ? dwarf_types_find(types->dwarf, &search) : NULL;
    if (found && !hp_type_describe(found)->is_incomplete)
        return found;
    if (types->dwarf)
        fail("there is no type '%s'%s; name one that a program uses, or give nil for bytes", text,
             search.wanted.hint);
    else
        fail("there is no type '%s' in its BTF%s, and no DWARF; load an object that is compiled "
             "with -g and not stripped, or give nil for bytes",
             text, search.wanted.hint);
    return NULL;
}
