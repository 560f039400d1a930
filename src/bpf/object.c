#include "bpf/object.h"

#include <string.h>
#include <tracefs.h>

#include "base/own_code.h"
#include "base/text.h"
#include "bpf/diagnose.h"
#include "bpf/image.h"
#include "bpf/map.h"
#include "bpf/perfhooks.h"

bool object_map_is_shared(const struct bpf_map *map)
{
    return starts_with(bpf_map__name(map), "hp_target_");
}

static int list_maps(struct hp_object *object, size_t size)
{
    const struct type_sources types = {bpf_object__btf(object->bpf), object->image, size};
    struct bpf_map *definition;

    bpf_object__for_each_map (definition, object->bpf) {
        if (object_map_is_shared(definition)) {
            bpf_map__set_autocreate(definition, object->asks_for_target);
        } else if (map_is_for_scripts(definition)) {
            struct hp_map *map = map_new(definition, &types);

            if (!map)
                return -1;
            array_push(&object->maps, map);
        }
    }
    return 0;
}

static int parse(struct hp_object *object, size_t size)
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = basename(object->name));
    struct image_facts facts;

    if (image_inspect(object->image, size, &facts))
        return -1;
    object->asks_for_target = facts.asks_for_target;
    diagnose_begin();
    object->bpf = bpf_object__open_mem(object->image, size, &options);
    if (!object->bpf)
        return diagnose_failure();
    return perfhooks_prepare(object->bpf) ?: list_maps(object, size);
}

struct hp_object *object_open(const char *name, const void *image, size_t size)
{
    struct hp_object *object = xzalloc(sizeof(*object));

    object->name = xstrdup(name);
    object->image = memcpy(xzalloc(size), image, size);
    if (parse(object, size) == 0)
        return object;
    fail_within("cannot load %s", name);
    object_free(object);
    return NULL;
}

void object_free(struct hp_object *object)
{
    if (!object)
        return;
    object_detach(object);
    array_each (map, &object->maps)
        map_free(*map);
    array_free(&object->maps);
    bpf_object__close(object->bpf);
    free(object->image);
    free(object->name);
    free(object);
}

static int check_maps(const struct hp_object *object)
{
    array_each (map, &object->maps) {
        if (map_check(*map))
            return -1;
    }
    return 0;
}

int object_load(struct hp_object *object)
{
    if (check_maps(object))
        return -1;
    diagnose_begin();
    if (bpf_object__load(object->bpf))
        return diagnose_load_failure(object->bpf);
    array_each (map, &object->maps) {
        if (map_connect(*map))
            return -1;
    }
    return 0;
}

int object_load_in_memory(struct hp_object *object)
{
    if (check_maps(object))
        return -1;
    array_each (map, &object->maps)
        map_simulate(*map);
    return 0;
}

static int attach_program(struct hp_object *object, const struct bpf_program *program)
{
    /* Asking where tracefs is mounts it. */
    if (bpf_program__type(program) == BPF_PROG_TYPE_TRACEPOINT && !tracefs_tracing_dir())
        return fail("tracefs is not mounted; run `mount -t tracefs none /sys/kernel/tracing`");
    diagnose_begin();

    struct bpf_link *link = bpf_program__attach(program);
    if (!link)
        return diagnose_attach_failure(program);
    array_push(&object->links, link);
    return 0;
}

int object_attach(struct hp_object *object)
{
    struct bpf_program *program;

    bpf_object__for_each_program (program, object->bpf) {
        bool wanted = bpf_program__autoload(program) && bpf_program__autoattach(program);

        if (wanted && attach_program(object, program))
            return fail_within("cannot attach program '%s' of %s to \"%s\"",
                               bpf_program__name(program), object->name,
                               bpf_program__section_name(program));
    }
    return 0;
}

void object_detach(struct hp_object *object)
{
    array_each (link, &object->links)
        bpf_link__destroy(*link);
    array_free(&object->links);
}

struct hp_map *hp_object_map(const struct hp_object *object, uint32_t index)
{
    OWN_CODE;
    return index < object->maps.count ? object->maps.items[index] : NULL;
}

const char *hp_object_program(const struct hp_object *object, uint32_t index)
{
    OWN_CODE;
    struct bpf_program *program;

    bpf_object__for_each_program (program, object->bpf) {
        if (index-- == 0)
            return bpf_program__name(program);
    }
    return NULL;
}

void hp_object_omit_program(struct hp_object *object, const char *name)
{
    OWN_CODE;
    bpf_program__set_autoload(bpf_object__find_program_by_name(object->bpf, name), false);
}
