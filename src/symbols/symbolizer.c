#include "symbols/symbolizer.h"

#include <string.h>

#include "base/intern.h"
#include "symbols/binary.h"
#include "symbols/cache.h"
#include "symbols/jit_map.h"
#include "symbols/kernel.h"

#define BINARIES_KEPT 512
#define JIT_MAPS_KEPT 16

struct symbolizer {
    const struct symbol_sources *sources;
    const struct arch_registers *registers;
    struct cache binaries; /* by the dso's index */
    struct cache jit_maps; /* by the process's serial */
    struct kernel *kernel;
    struct table sources_by_key; /* of frame_list: those of a frame that has a key */
    uint32_t source_keys;
    struct string_pool names; /* because the tables that they come from may move or go */
};

struct location location_in(const struct space *space, uint64_t address, bool kernel)
{
    const struct mapping *mapping = space_find(space, address);
    struct location location = {.address = address, .kernel = kernel};

    if (mapping) {
        location.dso = mapping->dso;
        location.file_offset =
            mapping->dso->anonymous ? address : address - mapping->start + mapping->offset;
        location.map_start = mapping->start;
        location.map_end = mapping->end;
        location.process = space->process;
    }
    return location;
}

struct symbolizer *symbolizer_new(const struct symbol_sources *sources)
{
    struct symbolizer *symbolizer = xzalloc(sizeof(*symbolizer));

    symbolizer->sources = sources;
    symbolizer->binaries = (struct cache){.generation = BINARIES_KEPT, .destroy = binary_free};
    symbolizer->jit_maps = (struct cache){.generation = JIT_MAPS_KEPT, .destroy = jit_map_free};
    return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    cache_free(&symbolizer->binaries);
    cache_free(&symbolizer->jit_maps);
    kernel_free(symbolizer->kernel);
    table_each (slot, &symbolizer->sources_by_key)
        array_free((frame_list *)slot->value);
    table_free_values(&symbolizer->sources_by_key);
    string_pool_free(&symbolizer->names);
    free(symbolizer);
}

/* NULL unless the location is in a file that can be looked for. */
static struct binary *binary_at(struct symbolizer *symbolizer, const struct location *location)
{
    const struct dso *dso = location->dso;

    if (!dso || dso->anonymous)
        return NULL;
    /* A 32-bit process has another vDSO by the same name. */
    if (location->address <= UINT32_MAX && strcmp(dso->path, VDSO_NAME) == 0 && !dso->build_id.size)
        return NULL;

    struct binary *binary = cache_get(&symbolizer->binaries, dso->index);
    if (!binary)
        cache_add(&symbolizer->binaries, dso->index, binary = binary_new());
    return binary;
}

static struct jit_map *jit_map_of(struct symbolizer *symbolizer, const struct process *process)
{
    struct jit_map *map = cache_get(&symbolizer->jit_maps, process->serial);

    if (!map) {
        map = jit_map_new(symbolizer->sources, process->pid);
        cache_add(&symbolizer->jit_maps, process->serial, map);
    }
    return map;
}

static struct kernel *kernel_of(struct symbolizer *symbolizer)
{
    return symbolizer->kernel = symbolizer->kernel ?: kernel_new(symbolizer->sources);
}

bool symbolizer_postpone(struct symbolizer *symbolizer, const struct location *location)
{
    if (!location->kernel || symbolizer->sources->live)
        return false;
    kernel_of(symbolizer);
    return true;
}

static struct name look_up(struct symbolizer *symbolizer, const struct location *location,
                           const char **dso_name)
{
    const struct dso *dso = location->dso;
    uint64_t address = location->address - location->is_return_address;
    uint64_t offset = location->file_offset - location->is_return_address;

    if (location->kernel) {
        struct kernel_name name = kernel_name(kernel_of(symbolizer), address, dso, offset);

        *dso_name = string_pool_intern(&symbolizer->names, name.dso);
        return name.function;
    }
    if (dso && dso->anonymous) {
        struct jit_map *map = jit_map_of(symbolizer, &location->process);

        *dso_name = string_pool_intern(&symbolizer->names, jit_map_path(map));
        return jit_map_name(map, address);
    }

    struct binary *binary = binary_at(symbolizer, location);
    struct search search = {symbolizer->sources, dso, location->process};

    *dso_name = dso ? dso->path : NULL;
    return binary ? binary_name(binary, &search, offset) : (struct name){0};
}

struct hp_frame symbolizer_name(struct symbolizer *symbolizer, const struct location *location)
{
    if (location->known)
        return *location->known;

    struct hp_frame frame = {.addr = location->address, .kernel = location->kernel};
    struct name name = look_up(symbolizer, location, &frame.dso);

    frame.symbol = string_pool_intern(&symbolizer->names, name.text);
    frame.offset = name.text ? name.offset + location->is_return_address : location->file_offset;
    return frame;
}

static void add_mapping(struct symbolizer *symbolizer, const struct location *location,
                        struct hp_frame *frame)
{
    const struct build_id *id = sources_build_id(symbolizer->sources, location->dso);

    frame->build_id = id ? string_pool_intern(&symbolizer->names, build_id_text(id).text) : NULL;
    frame->file_offset = location->file_offset;
    frame->map_start = location->map_start;
    frame->map_end = location->map_end;
    frame->map_offset = location->file_offset - (location->address - location->map_start);
    frame->has_function_start = frame->symbol;
    frame->function_start = frame->symbol ? location->file_offset - frame->offset : 0;
}

static const struct place *place_of(struct symbolizer *symbolizer, const struct location *location)
{
    struct binary *binary = location->kernel ? NULL : binary_at(symbolizer, location);
    struct search search = {symbolizer->sources, location->dso, location->process};

    return binary ? binary_place(binary, &search, &symbolizer->names,
                                 location->file_offset - location->is_return_address)
                  : NULL;
}

static void describe(struct symbolizer *symbolizer, const struct location *location,
                     frame_list *frames)
{
    struct hp_frame own = symbolizer_name(symbolizer, location);
    const struct place *place = place_of(symbolizer, location);

    own.key = 0;
    own.generated = location->dso && location->dso->anonymous;
    if (location->dso && !own.generated)
        add_mapping(symbolizer, location, &own);
    if (!place) {
        array_push(frames, own);
        return;
    }
    own.build_id = own.build_id ?: place->build_id;
    if (!own.symbol && place->has_unwind_range) {
        own.has_function_start = true;
        own.function_start = place->unwind_start;
    }
    for (size_t i = 0; i < place->count; i++) {
        const struct place_frame *source = &place->frames[i];
        struct hp_frame frame = own;

        frame.inlined = i + 1 < place->count;
        frame.symbol = frame.inlined ? source->symbol : own.symbol;
        frame.signature = source->signature;
        frame.file = source->file;
        frame.line = source->line;
        array_push(frames, frame);
    }
}

/* A frame with a key is in many kept stacks. Its source is kept too, under keys of its own. */
void symbolizer_source(struct symbolizer *symbolizer, const struct location *location,
                       frame_list *frames)
{
    uint32_t key = location->known ? location->known->key : 0;

    if (!key) {
        describe(symbolizer, location, frames);
        return;
    }

    frame_list *kept = table_get(&symbolizer->sources_by_key, key);
    if (!kept) {
        table_put(&symbolizer->sources_by_key, key, kept = xzalloc(sizeof(*kept)));
        describe(symbolizer, location, kept);
        kept->capacity = kept->count;
        kept->items = xrealloc(kept->items, kept->count * sizeof(*kept->items));
        array_each (frame, kept)
            frame->key = ++symbolizer->source_keys;
    }
    array_each (frame, kept)
        array_push(frames, *frame);
}

const struct arch_registers *symbolizer_registers(struct symbolizer *symbolizer)
{
    if (!symbolizer->registers)
        symbolizer->registers = arch_registers(symbolizer->sources->arch);
    return symbolizer->registers;
}

const struct cfi_rule *symbolizer_rule(struct symbolizer *symbolizer,
                                       const struct location *location)
{
    struct binary *binary = binary_at(symbolizer, location);
    struct search search = {symbolizer->sources, location->dso, location->process};

    if (!binary)
        return NULL;
    return binary_rule(binary, &search, location->file_offset - location->is_return_address,
                       symbolizer_registers(symbolizer));
}
