#include "symbols/symbolizer.h"

#include <inttypes.h>
#include <string.h>

#include "base/intern.h"
#include "base/text.h"
#include "symbols/binary.h"
#include "symbols/cache.h"
#include "symbols/jit_map.h"
#include "symbols/kernel.h"
#include "symbols/saved_names.h"

#define BINARIES_ALLOWANCE (256 << 20)
#define JIT_MAPS_ALLOWANCE (64 << 20)

#define RECENT_RULES 4096

struct recent_rule {
    uint64_t space_version, instruction;
    const struct cfi_rule *rule;
};

struct code_range {
    const struct dso *dso;
    uint64_t offset, size;
};

struct symbolizer {
    const struct symbol_sources *sources;
    const struct arch_registers *registers;
    struct cache binaries;            /* by the dso's index */
    struct cache jit_maps;            /* by the process's serial */
    struct recent_rule *recent_rules; /* by a hash; NULL while there are none */
    struct kernel *kernel;
    struct store *store;
    size_t held_files;
    struct runtime_frames runtime_frames;
    struct stepper stepper;
    ARRAY(struct code_range) distrusted;
    struct wording names; /* because the tables that they come from may move or go */
};

struct location location_in(const struct space *space, uint64_t address, bool kernel)
{
    const struct mapping *mapping = space_find(space, address);
    struct location location = {.address = address, .kernel = kernel};

    if (chain_is_runtime_frame(address)) {
        location.dso = &runtime_dso;
        location.file_offset = address;
    } else if (space && mapping) {
        location.dso = mapping->dso;
        location.file_offset =
            mapping->dso->anonymous ? address : address - mapping->start + mapping->offset;
        location.map_start = mapping->start;
        location.map_end = mapping->end;
        location.process = space->process;
    }
    return location;
}

struct location location_of_frame(const struct space *space, uint64_t address,
                                  bool is_return_address)
{
    struct location location = location_in(space, address, false);

    location.is_return_address = is_return_address;
    return location;
}

struct symbolizer *symbolizer_new(const struct symbol_sources *sources)
{
    struct symbolizer *symbolizer = xzalloc(sizeof(*symbolizer));

    symbolizer->sources = sources;
    symbolizer->store = store_new(sources->symfs, &sources->is_recording);
    symbolizer->binaries = (struct cache){
        .allowance = BINARIES_ALLOWANCE, .destroy = binary_free, .weigh = binary_size};
    symbolizer->jit_maps = (struct cache){
        .allowance = JIT_MAPS_ALLOWANCE, .destroy = jit_map_free, .weigh = jit_map_size};
    return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    cache_free(&symbolizer->binaries);
    cache_free(&symbolizer->jit_maps);
    free(symbolizer->recent_rules);
    array_free(&symbolizer->distrusted);
    kernel_free(symbolizer->kernel);
    store_free(symbolizer->store);
    runtime_frames_free(&symbolizer->runtime_frames);
    wording_free(&symbolizer->names);
    free(symbolizer);
}

static const char *keep(struct symbolizer *symbolizer, const char *text)
{
    return string_pool_intern(&symbolizer->names.strings, text);
}

/* NULL unless the location is in a file that can be looked for. */
static struct binary *binary_at(struct symbolizer *symbolizer, const struct location *location)
{
    const struct dso *dso = location->dso;

    if (!dso || dso == &runtime_dso || dso->anonymous || (location->kernel && !dso->anchor_address))
        return NULL;
    /* A 32-bit process has another vDSO by the same name. */
    if (location->address <= UINT32_MAX && strcmp(dso->path, VDSO_NAME) == 0 && !dso->build_id.size)
        return NULL;

    struct binary *binary = cache_get(&symbolizer->binaries, dso->index);
    if (binary)
        return binary;
    /* Another binary may have to go, and its rules with it. */
    free(symbolizer->recent_rules);
    symbolizer->recent_rules = NULL;
    cache_add(&symbolizer->binaries, dso->index, binary = binary_new(&symbolizer->held_files));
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

static struct jit_name generated_name(struct symbolizer *symbolizer,
                                      const struct location *location)
{
    const struct process *process = &location->process;

    return jit_map_name(jit_map_of(symbolizer, process), process->jitdump,
                        location->address - location->is_return_address,
                        location->time ? location->time + process->jitdump_offset : 0);
}

void symbolizer_date(struct symbolizer *symbolizer, struct location *location, uint64_t time)
{
    if (!location->dso || !location->dso->anonymous)
        return;
    location->time = time;

    const struct saved_place *saved = saved_names_find(symbolizer->sources->saved, location);
    location->version = saved ? saved->first_frame : generated_name(symbolizer, location).version;
}

bool symbolizer_has_versions(const struct symbolizer *symbolizer, const struct process *process)
{
    return process->jitdump || saved_names_have_versions(symbolizer->sources->saved);
}

static struct kernel *kernel_of(struct symbolizer *symbolizer)
{
    return symbolizer->kernel = symbolizer->kernel ?: kernel_new(symbolizer->sources);
}

static struct search search_for(struct symbolizer *symbolizer, const struct location *location)
{
    return (struct search){
        .sources = symbolizer->sources,
        .store = symbolizer->store,
        .dso = location->dso,
        .process = location->process,
        .map_offset = location->file_offset - (location->address - location->map_start),
        .map_size = location->map_end - location->map_start,
        /* vmlinux is too large to download for its lines alone. */
        .may_download = !location->kernel || !kernel_has_symbols(kernel_of(symbolizer)),
    };
}

static struct name name_in_file(struct symbolizer *symbolizer, const struct location *location)
{
    struct binary *binary = binary_at(symbolizer, location);
    struct search search = search_for(symbolizer, location);

    return binary ? binary_name(binary, &search, location_offset(location)) : (struct name){0};
}

bool symbolizer_may_learn_more(const struct symbolizer *symbolizer, const struct location *location)
{
    const struct symbol_sources *sources = symbolizer->sources;

    return sources->is_recording || (sources->live && location->dso && location->dso->anonymous);
}

bool symbolizer_postpone(struct symbolizer *symbolizer, const struct location *location)
{
    if (!location->kernel || symbolizer->sources->live || symbolizer->sources->saved)
        return false;
    kernel_of(symbolizer);
    return true;
}

/* No call lies in the padding before a function, so an interrupt has come at its first byte. */
static bool is_kernel_padding(struct name name)
{
    return name.text && (starts_with(name.text, "__cfi_") || starts_with(name.text, "__pfx_"));
}

static struct name look_up(struct symbolizer *symbolizer, const struct location *location,
                           const char **dso_name)
{
    const struct dso *dso = location->dso;
    uint64_t address = location->address - location->is_return_address;
    uint64_t offset = location->file_offset - location->is_return_address;

    if (location->kernel) {
        struct kernel_name name = kernel_name(kernel_of(symbolizer), address, dso, offset);

        if (location->is_return_address && is_kernel_padding(name.function)) {
            name = kernel_name(kernel_of(symbolizer), address + 1, dso, offset + 1);
            name.function.offset--;
        }
        *dso_name = keep(symbolizer, name.dso);
        return name.function.text || kernel_has_symbols(symbolizer->kernel)
                   ? name.function
                   : name_in_file(symbolizer, location);
    }
    if (dso && dso->anonymous) {
        struct jit_name name = generated_name(symbolizer, location);

        *dso_name = keep(symbolizer, name.path);
        return name.function;
    }
    *dso_name = dso ? dso->path : NULL;
    return name_in_file(symbolizer, location);
}

struct hp_frame symbolizer_name(struct symbolizer *symbolizer, const struct location *location)
{
    if (location->known)
        return *location->known;
    if (location->dso == &runtime_dso)
        return runtime_frames_find(&symbolizer->runtime_frames, location->address);

    struct hp_frame frame = {.addr = location->address, .kind = location_kind(location)};
    struct saved_names *saved_names = symbolizer->sources->saved;
    const struct saved_place *saved = saved_names_find(saved_names, location);

    if (saved)
        saved_names_name(saved_names, saved, location, &frame);
    if (frame.symbol)
        return frame;

    /* This machine may know what the recorded one did not. */
    const char *dso;
    struct name name = look_up(symbolizer, location, &dso);

    frame.dso = saved && !name.text ? frame.dso : dso;
    frame.symbol = keep(symbolizer, name.text);
    frame.offset = name.text ? name.offset + location->is_return_address : location->file_offset;
    return frame;
}

/* A recording has only the mappings of code. A file's variables lie at a fixed distance above. */
const char *symbolizer_variable(struct symbolizer *symbolizer, const struct space *space,
                                uint64_t address)
{
    const struct mapping *below = NULL;

    if (!space)
        return NULL;
    space_each (mapping, space) {
        if (mapping->start <= address && !mapping->dso->anonymous)
            below = mapping;
    }
    if (!below)
        return NULL;

    struct location code = location_in(space, below->start, false);
    struct binary *binary = binary_at(symbolizer, &code);
    struct search search = search_for(symbolizer, &code);
    struct name name =
        binary ? binary_variable(binary, &search, address - below->start) : (struct name){0};

    if (!name.text || !name.offset)
        return keep(symbolizer, name.text);

    AUTO_FREE char *text = xformat("%s+0x%" PRIx64, name.text, name.offset);
    return keep(symbolizer, text);
}

static void add_mapping(struct symbolizer *symbolizer, const struct location *location,
                        struct hp_frame *frame)
{
    const struct build_id *id = sources_build_id(symbolizer->sources, location->dso);

    frame->build_id = id ? keep(symbolizer, build_id_text(id).text) : NULL;
    frame->file_offset = location->file_offset;
    frame->map_start = location->map_start;
    frame->map_end = location->map_end;
    frame->map_offset = search_for(symbolizer, location).map_offset;
    frame->has_function_start = frame->symbol;
    frame->function_start = frame->symbol ? location->file_offset - frame->offset : 0;
}

static const struct place *place_of(struct symbolizer *symbolizer, const struct location *location,
                                    enum hp_detail detail)
{
    struct binary *binary = binary_at(symbolizer, location);
    struct search search = search_for(symbolizer, location);

    return binary ? binary_place(binary, &search, &symbolizer->names, location_offset(location),
                                 detail)
                  : NULL;
}

/* Returns whether the answer will always be the same. */
static bool describe(struct symbolizer *symbolizer, const struct location *location,
                     enum hp_detail detail, frame_list *frames)
{
    struct hp_frame own = symbolizer_name(symbolizer, location);
    struct saved_names *saved_names = symbolizer->sources->saved;
    const struct saved_place *saved = saved_names_find(saved_names, location);
    /* Below, lines tell whether this machine knows more than the recorded one. */
    enum hp_detail read = saved && detail == HP_CALLS ? HP_SOURCE : detail;
    const struct place *place = saved && saved_names_have_lines(saved_names, saved)
                                    ? NULL
                                    : place_of(symbolizer, location, read);

    own.key = 0;
    if (location->dso && !location->dso->anonymous)
        add_mapping(symbolizer, location, &own);
    if (saved && (!place || (place->count == 1 && !place->frames[0].file))) {
        saved_names_source(saved_names, saved, own, read == HP_SOURCE, frames);
        return !place || !place->is_provisional;
    }
    if (!place) {
        array_push(frames, own);
        return true;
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
    return !place->is_provisional;
}

bool symbolizer_add_frames(struct symbolizer *symbolizer, const struct location *location,
                           enum hp_detail detail, frame_list *frames)
{
    if (detail != HP_NAMES && location->dso != &runtime_dso)
        return describe(symbolizer, location, detail, frames);
    array_push(frames, symbolizer_name(symbolizer, location));
    return true;
}

bool symbolizer_has_file(struct symbolizer *symbolizer, const struct location *location)
{
    const struct saved_place *saved = saved_names_find(symbolizer->sources->saved, location);
    struct search search = search_for(symbolizer, location);
    AUTO_ELF_FILE struct elf_file file = {0};

    return (saved && saved->function_start != SAVED_UNKNOWN) || search_binary(&search, &file);
}

bool symbolizer_find(struct symbolizer *symbolizer, const struct location *location,
                     const char *name, uint64_t *address, uint64_t *size)
{
    struct binary *binary = binary_at(symbolizer, location);
    struct search search = search_for(symbolizer, location);
    const GElf_Sym *symbol = binary ? binary_symbol(binary, &search, name) : NULL;

    if (!symbol)
        return false;
    *address = symbol->st_value;
    *size = symbol->st_size;
    if (GELF_ST_TYPE(symbol->st_info) != STT_TLS)
        *address += location->map_start - binary_mapped_address(binary, &search);
    return true;
}

uint64_t symbolizer_base(struct symbolizer *symbolizer, const struct location *location)
{
    struct binary *binary = binary_at(symbolizer, location);
    struct search search = search_for(symbolizer, location);

    return binary ? location->map_start - binary_mapped_address(binary, &search) +
                        binary_first_address(binary, &search)
                  : 0;
}

uint64_t symbolizer_kernel_function(struct symbolizer *symbolizer, const char *name, uint64_t size)
{
    return kernel_function(kernel_of(symbolizer), name, size);
}

struct runtime_frames *symbolizer_runtime_frames(struct symbolizer *symbolizer)
{
    return &symbolizer->runtime_frames;
}

void symbolizer_set_stepper(struct symbolizer *symbolizer, struct stepper stepper)
{
    symbolizer->stepper = stepper;
}

const struct stepper *symbolizer_stepper(const struct symbolizer *symbolizer,
                                         const struct space *space)
{
    const struct stepper *stepper = &symbolizer->stepper;

    return stepper->serves && stepper->serves(stepper->context, space) ? stepper : NULL;
}

const struct arch_registers *symbolizer_registers(struct symbolizer *symbolizer)
{
    if (!symbolizer->registers)
        symbolizer->registers = arch_registers(symbolizer->sources->arch);
    return symbolizer->registers;
}

bool symbolizer_distrusts(const struct symbolizer *symbolizer, const struct dso *dso,
                          uint64_t offset, uint64_t size)
{
    array_each (range, &symbolizer->distrusted) {
        if (range->dso == dso && offset < range->offset + range->size &&
            range->offset < offset + size)
            return true;
    }
    return false;
}

void symbolizer_distrust(struct symbolizer *symbolizer, const struct dso *dso, uint64_t offset,
                         uint64_t size)
{
    /* Each process that maps the file says the same. */
    array_each (range, &symbolizer->distrusted) {
        if (range->dso == dso && range->offset == offset && range->size == size)
            return;
    }
    array_push(&symbolizer->distrusted, (struct code_range){dso, offset, size});
    free(symbolizer->recent_rules);
    symbolizer->recent_rules = NULL;
}

const struct cfi_rule *symbolizer_rule(struct symbolizer *symbolizer,
                                       const struct location *location)
{
    struct binary *binary = binary_at(symbolizer, location);
    struct search search = search_for(symbolizer, location);
    uint64_t offset = location->file_offset - location->is_return_address;

    if (!binary || symbolizer_distrusts(symbolizer, location->dso, offset, 1))
        return NULL;
    return binary_rule(binary, &search, offset, symbolizer_registers(symbolizer));
}

const struct cfi_rule *symbolizer_rule_in(struct symbolizer *symbolizer, const struct space *space,
                                          uint64_t address, bool is_return_address)
{
    struct recent_rule wanted = {space ? space->version : 0, address - is_return_address, NULL};
    size_t at = hash_mix(wanted.space_version, wanted.instruction) % RECENT_RULES;
    const struct recent_rule *recent = symbolizer->recent_rules;

    if (recent && recent[at].instruction == wanted.instruction &&
        recent[at].space_version == wanted.space_version)
        return recent[at].rule;

    struct location location = location_of_frame(space, address, is_return_address);
    wanted.rule = symbolizer_rule(symbolizer, &location);
    /* A file that is missing may yet be found, so only rules are kept. */
    if (wanted.rule) {
        symbolizer->recent_rules =
            symbolizer->recent_rules ?: xzalloc(RECENT_RULES * sizeof(wanted));
        symbolizer->recent_rules[at] = wanted;
    }
    return wanted.rule;
}
