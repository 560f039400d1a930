#include "symbols/kernel.h"

#include <bpf/bpf.h>
#include <string.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "elf/kallsyms.h"
#include "stream/records.h"

#define RECHECK_INTERVAL (10 * MILLISECOND)
/* Reading kallsyms again may take this long, and then a twentieth of the time. */
#define REREAD_ALLOWANCE (10 * SECOND)
#define REREAD_SHARE 20

/* A module that the recording has a mapping for. */
struct module {
    char *name;    /* as "[ext4]" */
    uint64_t base; /* where the same module is loaded now; zero if it is not */
};

struct loading {
    const struct dso *image;
    char *copy; /* where perf's cache would have the symbols */
    pthread_t thread;
    bool has_thread, finished;
};

struct kernel {
    const struct symbol_sources *sources;
    struct loading loading;
    struct kallsyms symbols;
    bool is_running;      /* the symbols are not from perf's cache */
    uint64_t shift;       /* from a recorded address in the image to one in `symbols` */
    struct table modules; /* by the dso's index */
    struct buffer answer;

    /* For noticing, while live, that code has been loaded. */
    uint64_t modules_hash;
    uint32_t newest_program;
    bool may_have_gaps;
    uint64_t next_check;
    uint64_t reread_debt; /* the time until which rereading has used up its share */
};

/* Whether a module or a BPF program has been loaded since the last call. */
static bool has_loaded_code(struct kernel *kernel)
{
    AUTO_ARRAY kernel_modules modules = kernel_modules_list();
    uint64_t hash = 0;
    bool changed = false;

    array_each (module, &modules)
        hash = hash_bytes(hash ^ module->address, module->name, strlen(module->name));
    for (uint32_t id; bpf_prog_get_next_id(kernel->newest_program, &id) == 0; changed = true)
        kernel->newest_program = id;
    changed |= hash != kernel->modules_hash;
    kernel->modules_hash = hash;
    return changed;
}

static uint32_t count_programs(void)
{
    uint32_t count = 0;

    for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;)
        count++;
    return count;
}

/* The kernel lists by position, so a program that goes during the reading can hide another. */
static void load_running(struct kernel *kernel)
{
    uint32_t programs = count_programs();

    kallsyms_free(&kernel->symbols);
    kallsyms_load(&kernel->symbols, RUNNING_KALLSYMS);
    kernel->may_have_gaps = count_programs() != programs;
}

static void reread_if_changed(struct kernel *kernel)
{
    uint64_t now = clock_now();

    if (now < kernel->next_check || kernel->reread_debt > now + REREAD_ALLOWANCE * REREAD_SHARE)
        return;
    kernel->next_check = now + RECHECK_INTERVAL;
    if (!has_loaded_code(kernel) && !kernel->may_have_gaps)
        return;
    load_running(kernel);
    kernel->reread_debt = MAX(kernel->reread_debt, now) + (clock_now() - now) * REREAD_SHARE;
}

static const struct dso *find_image(const struct dso_set *dsos)
{
    array_each (dso, &dsos->list) {
        if ((*dso)->anchor_address)
            return *dso;
    }
    return NULL;
}

/* Runs beside the main thread, so it keeps to the members of `kernel` that are its own. */
static void *load_recorded(void *argument)
{
    struct kernel *kernel = argument;
    struct kallsyms *symbols = &kernel->symbols;
    const struct dso *image = kernel->loading.image;

    if (kernel->is_running)
        kallsyms_load(symbols, RUNNING_KALLSYMS);
    kernel->is_running = symbols->image.symbols.count;
    if (!kernel->is_running && kernel->loading.copy)
        kallsyms_load(symbols, kernel->loading.copy);

    uint64_t anchor = strcmp(image->anchor, "_text") == 0 ? symbols->text : symbols->stext;
    kernel->shift = anchor - image->anchor_address;
    if (!anchor)
        kallsyms_free(symbols);
    return NULL;
}

/* The kernel takes tens of milliseconds to list its symbols, and a replay can go on meanwhile. */
static void start_loading(struct kernel *kernel, const struct dso *image)
{
    const struct build_id *id = sources_build_id(kernel->sources, image);
    struct build_id running = build_id_of_running_kernel();
    struct loading *loading = &kernel->loading;

    kernel->is_running = id ? build_id_equal(id, &running) : sources_share_kernel(kernel->sources);
    loading->image = image;
    loading->copy = id ? build_id_cache_path(id, "/kallsyms") : NULL;
    loading->has_thread = !thread_start(&loading->thread, "hookperf-names", load_recorded, kernel);
    if (!loading->has_thread)
        load_recorded(kernel);
}

static void finish_loading(struct kernel *kernel)
{
    if (kernel->loading.finished)
        return;
    if (kernel->loading.has_thread)
        pthread_join(kernel->loading.thread, NULL);
    free(kernel->loading.copy);
    kernel->loading = (struct loading){.finished = true};
    if (!kernel->symbols.image.symbols.count)
        log_detail("no names for the kernel: it is not the one recorded, or hides its addresses");
}

struct kernel *kernel_new(const struct symbol_sources *sources)
{
    struct kernel *kernel = xzalloc(sizeof(*kernel));
    const struct dso *image = find_image(sources->dsos);

    kernel->sources = sources;
    if (sources->live) {
        has_loaded_code(kernel);
        load_running(kernel);
    } else if (image) {
        start_loading(kernel, image);
    }
    return kernel;
}

void kernel_free(struct kernel *kernel)
{
    if (!kernel)
        return;
    finish_loading(kernel);
    table_each (slot, &kernel->modules)
        free(((struct module *)slot->value)->name);
    table_free_values(&kernel->modules);
    kallsyms_free(&kernel->symbols);
    buffer_free(&kernel->answer);
    free(kernel);
}

bool kernel_has_symbols(struct kernel *kernel)
{
    finish_loading(kernel);
    return kernel->symbols.image.symbols.count;
}

/* From "[name]", or from a path such as "/lib/modules/.../snd-pcm.ko.xz". */
static char *bare_module_name(const char *path)
{
    const char *start = basename(path + (*path == '['));
    char *name = xstrndup(start, strcspn(start, ".]"));

    for (char *dash = name; (dash = strchr(dash, '-'));)
        *dash = '_';
    return name;
}

static uint64_t running_base(const char *name, const struct build_id *recorded)
{
    AUTO_FREE char *notes = xformat("/sys/module/%s/notes/.note.gnu.build-id", name);
    AUTO_ARRAY kernel_modules modules = kernel_modules_list();
    struct build_id running = build_id_of_notes_file(notes);

    if (recorded && !build_id_equal(recorded, &running))
        return 0;
    array_each (module, &modules) {
        if (strcmp(module->name, name) == 0)
            return module->address;
    }
    return 0;
}

static const struct module *module_of(struct kernel *kernel, const struct dso *dso)
{
    struct module *module = table_get(&kernel->modules, dso->index);

    if (!module) {
        AUTO_FREE char *name = bare_module_name(dso->path);

        module = xzalloc(sizeof(*module));
        module->name = xformat("[%s]", name);
        if (kernel->is_running)
            module->base = running_base(name, sources_build_id(kernel->sources, dso));
        table_put(&kernel->modules, dso->index, module);
    }
    return module;
}

static struct kernel_name find_loaded(struct kernel *kernel, uint64_t address)
{
    struct kernel_name name = {.function = symtab_find(&kernel->symbols.loaded, address)};

    if (!name.function.text)
        return name;
    buffer_truncate(&kernel->answer, 0);
    buffer_printf(&kernel->answer, "%s", name.function.text);

    char *module = kernel->answer.bytes;
    name.function.text = strsep(&module, "\t");
    /* perf takes each BPF program for a dso. */
    name.dso = !module || strcmp(module, "[bpf]") == 0 ? name.function.text : module;
    return name;
}

static struct kernel_name find_in_module(struct kernel *kernel, const struct module *module,
                                         uint64_t address, uint64_t offset)
{
    /* A copy in perf's cache tells where modules were only if it is from the recorded boot. */
    bool unmoved = kernel->sources->live || (!kernel->is_running && !kernel->shift);
    uint64_t base = unmoved ? address - offset : module->base;
    const struct kernel_name unnamed = {.dso = module->name};

    if (kernel->sources->live)
        reread_if_changed(kernel);
    if (!base)
        return unnamed;

    /* A mapping can reach past its module's code, to where other code has come and gone since. */
    struct kernel_name name = find_loaded(kernel, base + offset);
    bool is_same_boot = base == address - offset && !kernel->shift;

    if (!name.dso)
        return find_loaded(kernel, base).dso ? name : unnamed;
    if (kernel->sources->live || strcmp(name.dso, module->name) == 0)
        return name;
    return is_same_boot && *name.dso == '[' ? name : unnamed;
}

/* No record tells when another process unloads its program, and the next one takes its place. */
static struct kernel_name find_in_program(struct kernel *kernel, const char *program,
                                          uint64_t address, uint64_t offset)
{
    struct kernel_name recorded = {{program, offset}, program};

    if (!kernel->sources->live)
        return recorded;
    reread_if_changed(kernel);

    /* One that the recording knows of lies elsewhere, and only seems to reach this far. */
    struct kernel_name present = find_loaded(kernel, address);
    bool is_new = present.function.text && starts_with(present.dso, "bpf_prog_") &&
                  !dso_set_has_path(kernel->sources->dsos, present.dso);

    return is_new ? present : recorded;
}

struct kernel_name kernel_name(struct kernel *kernel, uint64_t address, const struct dso *dso,
                               uint64_t offset)
{
    finish_loading(kernel);
    if (dso && dso->ksymbol_type)
        return find_in_program(kernel, dso->path, address, offset);
    if (dso && !dso->anchor)
        return find_in_module(kernel, module_of(kernel, dso), address, offset);

    struct kernel_name name = {symtab_find(&kernel->symbols.image, address + kernel->shift),
                               KERNEL_DSO_NAME};

    if (!name.function.text && kernel->sources->live) {
        reread_if_changed(kernel);
        name = find_loaded(kernel, address);
    }
    if (!name.function.text)
        name.dso = dso ? dso->path : NULL;
    return name;
}

/* Returns whether one has the size too. Until then, `start` is that of the first of the name. */
static bool find_function(struct symtab *symtab, const char *name, uint64_t size, uint64_t *start)
{
    size_t length = strlen(name);

    array_each (symbol, &symtab->symbols) {
        const char *known = symtab_mangled_name(symtab, symbol);

        if (*known != *name || strncmp(known, name, length) != 0 || !strchr("\t", known[length]))
            continue;

        /* Only one of its aliases has a size. */
        const struct symbol *sized = symtab_symbol(symtab, symbol->start);
        if (sized && sized->size == size) {
            *start = symbol->start;
            return true;
        }
        *start = *start ?: symbol->start;
    }
    return false;
}

uint64_t kernel_function(struct kernel *kernel, const char *name, uint64_t size)
{
    uint64_t start = 0;

    if (!find_function(&kernel->symbols.image, name, size, &start)) {
        reread_if_changed(kernel);
        find_function(&kernel->symbols.loaded, name, size, &start);
    }
    return start;
}
