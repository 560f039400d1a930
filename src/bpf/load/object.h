/* One BPF object file, from opening to attaching. */
#pragma once

#include <bpf/libbpf.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "bpf/base/surface.h"
#include "bpf/load/attach.h"

struct hp_object {
    char *name;
    void *image; /* libbpf reads it until the object is loaded */
    struct bpf_object *bpf;
    struct object_types *types;
    ARRAY(struct hp_map *) maps; /* those that scripts may see */
    program_list programs;
    struct attachments attachments;
    bool asks_for_target; /* whether its code calls hp_is_target() */
    bool is_filter;       /* whether -e named it */
    bool keeps_to_target; /* whether it was loaded with `target_only` */
    struct target_maps filter_maps;
};

/* Copies the image. `name` is for messages. */
struct hp_object *object_open(const char *name, const void *image, size_t size);
/* One of hookperf's own, by its path in the tree. */
struct hp_object *object_open_embedded(const char *path);
void object_free(struct hp_object *object);

/* Finds the events of its programs. Only loading into the kernel needs this. */
int object_prepare(struct hp_object *object, struct target_files *files);
int object_load(struct hp_object *object);
/* Gives the maps a store of their own. The programs never run. */
int object_load_in_memory(struct hp_object *object);

/* Hands over the events that a loaded filter's programs name. Fails if there are none. */
int object_take_events(struct hp_object *object, event_specs *specs);

/* Attaches the programs that are not filters. The arguments are as for attach_program(). */
int object_attach(struct hp_object *object, const struct target *target, bool late);
void object_detach(struct hp_object *object);

/* Runs a loaded object whose one program is an iterator, and appends what that writes. */
int object_walk(const struct hp_object *object, struct buffer *output);

/* The memory of a loaded object that has its global variables in one section. */
void *object_variables(const struct hp_object *object);

/* Whether <hookperf.bpf.h> declares the map. */
bool object_map_is_shared(const struct bpf_map *map);
