#include "types/kernel.h"

#include "base/files.h"

#define BTF_DIRECTORY "/sys/kernel/btf"

void kernel_types_free(struct kernel_types *types)
{
    array_each (module, &types->modules) {
        btf_types_free(module->types);
        free(module->name);
    }
    array_free(&types->modules);
    btf_types_free(types->base);
}

struct btf_types *kernel_types_base(struct kernel_types *types)
{
    if (!types->base)
        types->base = btf_types_open(KERNEL_BTF, NULL);
    if (!types->base)
        fail("the kernel has no BTF, so its types are unknown; it needs CONFIG_DEBUG_INFO_BTF");
    return types->base;
}

static struct kernel_entry find_in(struct btf_types *types, const char *module, const char *name,
                                   unsigned kinds)
{
    uint32_t id = types ? btf_types_find(types, name, kinds) : 0;

    return (struct kernel_entry){id ? btf_types_get(types, id) : NULL, id, id ? module : NULL};
}

static struct kernel_entry find_in_modules(struct kernel_types *types, const char *name,
                                           unsigned kinds)
{
    array_each (module, &types->modules) {
        struct kernel_entry found = find_in(module->types, module->name, name, kinds);

        if (found.type)
            return found;
    }

    AUTO_STRINGS string_list files = directory_list(BTF_DIRECTORY);
    array_each (file, &files) {
        if (strcmp(*file, "vmlinux") == 0)
            continue;

        AUTO_FREE char *path = xformat(BTF_DIRECTORY "/%s", *file);
        struct kernel_module_types module = {xstrdup(*file), btf_types_open(path, types->base)};
        struct kernel_entry found = find_in(module.types, module.name, name, kinds);

        if (found.type) {
            array_push(&types->modules, module);
            return found;
        }
        btf_types_free(module.types);
        free(module.name);
    }
    return (struct kernel_entry){0};
}

struct kernel_entry kernel_types_find(struct kernel_types *types, const char *name, unsigned kinds)
{
    struct kernel_entry found = find_in(kernel_types_base(types), NULL, name, kinds);

    return found.type || !types->base ? found : find_in_modules(types, name, kinds);
}

static const struct hp_type *find_named(struct kernel_types *types, const char *text)
{
    /* As programmers write them, and as gcc does. */
    static const char *const synonyms[][2] = {
        {"unsigned", "unsigned int"},
        {"long", "long int"},
        {"unsigned long", "long unsigned int"},
    };
    const char *name = type_without_keyword(text);
    const struct hp_type *type = find_in(types->base, NULL, name, btf_kinds_of(text)).type;

    for (size_t i = 0; i < COUNT_OF(synonyms) && !type; i++) {
        if (strcmp(name, synonyms[i][0]) == 0)
            type = find_in(types->base, NULL, synonyms[i][1], BTF_KINDS(INT)).type;
    }
    if (strcmp(name, "void") == 0)
        return btf_types_get(types->base, 0);
    return type
               ?: kernel_types_find(types, name,
                                    name == text ? BTF_NAMED_TYPES : btf_kinds_of(text))
                      .type;
}

const struct hp_type *kernel_types_parse(struct kernel_types *types, const char *text)
{
    AUTO_FREE char *copy = xstrdup(text);
    AUTO_BUFFER struct buffer name = {0};

    if (!kernel_types_base(types))
        return NULL;
    for (char *rest = copy, *word; (word = strsep(&rest, " *"));) {
        if (*word && strcmp(word, "const") != 0 && !starts_with(word, "__attribute__"))
            buffer_printf(&name, "%s%s", name.size ? " " : "", word);
    }

    const struct hp_type *type = find_named(types, buffer_text(&name));
    for (const char *star = text; (star = strchr(star, '*')); star++)
        type = btf_types_pointer_to(types->base, type ?: btf_types_get(types->base, 0));
    if (!type)
        fail("the kernel has no type '%s'; see `hookperf list types '*%s*'`", text,
             type_without_keyword(buffer_text(&name)));
    return type;
}
