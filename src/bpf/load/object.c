#include "bpf/load/object.h"

#include <bpf/bpf.h>
#include <string.h>

#include "base/embedded.h"
#include "base/files.h"
#include "base/own_code.h"
#include "base/text.h"
#include "bpf/base/diagnose.h"
#include "bpf/load/image.h"
#include "bpf/load/perfhooks.h"
#include "bpf/maps/map.h"

bool object_map_is_shared(const struct bpf_map *map)
{
    return starts_with(bpf_map__name(map), "hp_target_");
}

static int list_maps(struct hp_object *object, size_t size)
{
    struct bpf_map *definition;

    object->types = object_types_new(bpf_object__btf(object->bpf), object->image, size);
    bpf_object__for_each_map (definition, object->bpf) {
        if (object_map_is_shared(definition)) {
            bpf_map__set_autocreate(definition, object->asks_for_target);
        } else if (map_is_for_scripts(definition)) {
            struct hp_map *map = map_new(definition, object->types);

            if (!map)
                return -1;
            array_push(&object->maps, map);
        }
    }
    return 0;
}

static int parse(struct hp_object *object, size_t size)
{
    struct image_facts facts;

    if (image_inspect(object->image, size, &facts))
        return -1;
    object->asks_for_target = facts.asks_for_target;
    diagnose_begin();
    object->bpf = programs_open(object->image, size, basename(object->name), &object->programs);
    array_each (name, &facts.tail_call_targets)
        programs_mark_tail_call_target(&object->programs, *name);
    string_list_free(&facts.tail_call_targets);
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

struct hp_object *object_open_embedded(const char *path)
{
    const struct embedded_file *file = embedded_find(path);

    return object_open(path, file->bytes, embedded_size(file));
}

void object_free(struct hp_object *object)
{
    if (!object)
        return;
    object_detach(object);
    array_each (map, &object->maps)
        map_free(*map);
    array_free(&object->maps);
    programs_free(&object->programs);
    object_types_free(object->types);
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

static int fail_program(const struct hp_object *object, const struct program *program)
{
    const char *name = bpf_program__name(program->bpf);

    fail_within("program '%s', in \"%s\"", name, bpf_program__section_name(program->bpf));
    if (object->is_filter)
        return -1;
    return fail("%s\n  To leave it out, load with programs = { %s = false }; to give it another "
                "target, with { %s = \"EVENT\" }",
                failure_message(), name, name);
}

int object_prepare(struct hp_object *object, struct target_files *files)
{
    array_each (program, &object->programs) {
        if (program_prepare(program, bpf_object__btf(object->bpf),
                            object->is_filter ? &object->filter_maps : NULL, files) ||
            (object->keeps_to_target && program_keep_to_target(program, &object->filter_maps)))
            return fail_program(object, program);
    }
    return 0;
}

int object_load(struct hp_object *object)
{
    if (check_maps(object))
        return -1;
    diagnose_begin();
    if (programs_load(object->bpf, &object->programs))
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

int object_walk(const struct hp_object *object, struct buffer *output)
{
    diagnose_begin();

    struct bpf_link *link =
        bpf_program__attach_iter(bpf_object__next_program(object->bpf, NULL), NULL);
    if (!link)
        return diagnose_failure();

    AUTO_CLOSE int walk = bpf_iter_create(bpf_link__fd(link));
    int result = walk < 0 ? fail_errno("cannot walk the tasks") : fd_read_all(walk, output);
    bpf_link__destroy(link);
    return result;
}

void *object_variables(const struct hp_object *object)
{
    array_each (map, &object->maps) {
        if ((*map)->kind == HP_MAP_VARIABLES)
            return hp_map_memory(*map);
    }
    return NULL;
}

static bool makes_tail_calls(const struct bpf_program *program)
{
    const struct bpf_insn *code = bpf_program__insns(program);

    for (size_t i = 0; i < bpf_program__insn_cnt(program); i++) {
        if (code[i].code == (BPF_JMP | BPF_CALL) && !code[i].src_reg &&
            code[i].imm == BPF_FUNC_tail_call)
            return true;
    }
    return false;
}

int object_take_events(struct hp_object *object, event_specs *specs)
{
    size_t before = specs->count;

    array_each (program, &object->programs) {
        if (!program->is_filter)
            continue;
        array_each (event, &program->events) {
            event->program_fd = bpf_program__fd(program->bpf);
            event->returns_verdict = makes_tail_calls(program->bpf);
            array_push(specs, *event);
        }
        array_free(&program->events);
    }
    if (specs->count > before)
        return 0;
    return fail("%s has no program that can filter an event; put one in a section such as "
                "\"tracepoint/sched/sched_switch\" or \"func=vfs_read\", or load it with -s",
                object->name);
}

int object_attach(struct hp_object *object, const struct target *target, bool late)
{
    array_each (program, &object->programs) {
        if (program_is_wanted(program) &&
            attach_program(&object->attachments, program, target, late)) {
            fail_program(object, program);
            return fail_within("cannot attach %s", object->name);
        }
    }
    return 0;
}

void object_detach(struct hp_object *object)
{
    attachments_clear(&object->attachments);
}

const char *hp_object_name(const struct hp_object *object)
{
    OWN_CODE;
    return object->name;
}

struct hp_map *hp_object_map(const struct hp_object *object, uint32_t index)
{
    OWN_CODE;
    return index < object->maps.count ? object->maps.items[index] : NULL;
}

const char *hp_object_program(const struct hp_object *object, uint32_t index)
{
    OWN_CODE;
    return index < object->programs.count ? bpf_program__name(object->programs.items[index].bpf)
                                          : NULL;
}

void hp_object_choose_program(struct hp_object *object, uint32_t index, bool wanted,
                              const char *target)
{
    OWN_CODE;
    program_choose(&object->programs.items[index], wanted, target);
}

void hp_object_keep_to_target(struct hp_object *object)
{
    OWN_CODE;
    object->keeps_to_target = true;
}
