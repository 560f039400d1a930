#include "capture/existing.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/arch.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/privileges.h"
#include "base/proc_maps.h"
#include "base/text.h"
#include "capture/jit_clocks.h"
#include "capture/proc.h"
#include "capture/stamps.h"
#include "elf/file.h"
#include "elf/kallsyms.h"
#include "elf/stamp.h"

/* Generous: the true end, _etext, is far down /proc/kallsyms, which takes 50 ms to read. */
#define KERNEL_TEXT_SPAN (256ULL << 20)
#define LARGEST_BINARY (2ULL << 30)

/*
 * The kernel's image, anchored where perf looks for it: at _text, or at _stext where that is not
 * listed, as on arm64. The address is zero where the kernel hides its addresses from this user.
 */
static struct dso find_kernel_image(void)
{
    AUTO_KALLSYMS struct kallsyms_reader symbols = kallsyms_open(RUNNING_KALLSYMS);
    struct dso image = {.path = KERNEL_DSO_NAME};

    /* The list is in order of address, and _text is never above _stext. */
    while (kallsyms_next(&symbols) && !(image.anchor && symbols.address > image.anchor_address)) {
        bool is_text = strcmp(symbols.name, "_text") == 0;

        if (!is_text && strcmp(symbols.name, "_stext") != 0)
            continue;
        image.anchor = is_text ? "_text" : "_stext";
        image.anchor_address = symbols.address;
        if (is_text || !symbols.address)
            break;
    }
    return image;
}

void existing_encode_kernel(const struct encoder *encoder)
{
    struct dso kernel = find_kernel_image();
    uint64_t start = kernel.anchor_address;

    if (!start)
        return;

    struct mapping text = {start, MIN(start + KERNEL_TEXT_SPAN, ARCH_KERNEL_TEXT_LIMIT), start,
                           &kernel};
    AUTO_ARRAY kernel_modules modules = kernel_modules_list();

    array_each (module, &modules)
        text.end = module->address > start ? MIN(text.end, module->address) : text.end;
    encode_mapping(encoder, KERNEL_PID, &text);
    array_each (module, &modules) {
        AUTO_FREE char *name = xformat("[%s]", module->name);

        if (module->address)
            encode_mapping(encoder, KERNEL_PID,
                           &(struct mapping){module->address, module->address + module->size, 0,
                                             &(struct dso){.path = name}});
    }
    existing_encode_bpf(encoder);
}

static struct build_id read_build_id(int pid, const struct mapping *mapping)
{
    const struct dso *dso = mapping->dso;
    AUTO_STRINGS string_list routes = maps_routes(pid, mapping->start, mapping->end, dso->path);
    struct build_id id = {0};

    array_each (route, &routes)
        id = id.size ? id : build_id_of_file(*route, dso->inode);
    return id;
}

/* Most processes map the same few libraries, so each file's build id is read once. */
static struct build_id identify(struct table *seen, int pid, const struct mapping *mapping,
                                const char *device)
{
    const struct dso *dso = mapping->dso;
    uint64_t key =
        hash_bytes(hash_bytes(dso->inode, device, strlen(device)), dso->path, strlen(dso->path));
    struct build_id *id = table_get(seen, key);

    if (!id) {
        id = xzalloc(sizeof(*id));
        *id = read_build_id(pid, mapping);
        table_put(seen, key, id);
    }
    return *id;
}

/* The last file whose start the listing has shown, which is how it shows a loaded binary. */
struct loaded_file {
    struct dso dso;
    uint64_t start;
};

/* Code that was copied to huge pages leaves anonymous memory among the mappings of its file. */
static void attribute_to_file(struct mapping *anonymous, struct loaded_file *loaded, int pid)
{
    AUTO_FREE char *path = xformat("/proc/%d/root%s", pid, loaded->dso.path);
    AUTO_ELF_FILE struct elf_file file;
    uint64_t page = sysconf(_SC_PAGESIZE), base = UINT64_MAX;
    GElf_Phdr segment;

    if (!elf_file_open(&file, path) || file.inode != loaded->dso.inode)
        return;
    for (int i = 0; gelf_getphdr(file.elf, i, &segment); i++) {
        if (segment.p_type != PT_LOAD)
            continue;
        base = MIN(base, segment.p_vaddr / page * page);

        uint64_t start = loaded->start + segment.p_vaddr - base;
        if ((segment.p_flags & PF_X) && start / page * page <= anonymous->start &&
            anonymous->start < start + segment.p_filesz) {
            loaded->dso.build_id = file.build_id;
            anonymous->dso = &loaded->dso;
            anonymous->offset = anonymous->start - start + segment.p_offset;
        }
    }
}

static void encode_mappings(const struct encoder *encoder, int pid, char *maps, struct table *seen)
{
    struct loaded_file loaded = {0};
    struct stamps stamps = {0};

    for (struct maps_line line; maps_next(&maps, &line);) {
        struct dso dso = {.path = *line.path ? line.path : "//anon", .inode = line.inode};
        struct mapping mapping = {line.start, line.end,
                                  jit_clocks_offset(pid, dso.path, line.offset), &dso};

        if (line.inode && !line.offset && *line.path == '/' && !strstr(line.path, " (deleted)"))
            loaded = (struct loaded_file){dso, line.start};
        if (!line.is_executable && !(line.inode && encoder->event->attr.mmap_data))
            continue;
        if (line.inode)
            dso.build_id = identify(seen, pid, &mapping, line.device);
        if (line.is_executable && !dso.build_id.size)
            dso.generation =
                stamp_added(0, stamps_find(&stamps, pid, dso.path, dso.inode, clock_now()));
        if (line.is_executable && line.start - loaded.start < LARGEST_BINARY && loaded.start &&
            line.inode != loaded.dso.inode)
            attribute_to_file(&mapping, &loaded, pid);
        if (line.is_executable || dso.build_id.size)
            encode_mapping(encoder, pid, &mapping);
    }
    stamps_free(&stamps);
}

static void encode_name(const struct encoder *encoder, int pid, int tid)
{
    char comm[COMM_SIZE];

    if (proc_read_comm(pid, tid, comm))
        encode_comm(encoder, pid, tid, comm);
}

static bool has_hidden_mappings;

bool existing_has_hidden_mappings(void)
{
    return has_hidden_mappings;
}

static void tell_of_hidden_mappings(int pid)
{
    if (!has_hidden_mappings)
        log_notice("no permission to see what process %d has mapped, so its code has no "
                   "names; %s",
                   pid, privileges_remedy(CAPABILITY(SYS_PTRACE)).text);
    has_hidden_mappings = true;
}

void existing_encode_process(const struct encoder *encoder, int pid, struct table *build_ids)
{
    struct proc_status status;
    AUTO_ARRAY int_list threads = {0};

    if (proc_read_status(pid, &status))
        return;
    encode_fork(encoder, pid, pid, status.ppid, status.ppid);
    proc_add_threads(pid, &threads);
    array_each (tid, &threads) {
        if (*tid != pid)
            encode_fork(encoder, pid, *tid, pid, pid);
        encode_name(encoder, pid, *tid);
    }

    AUTO_FREE char *maps = maps_read(pid);
    if (!maps && errno == EACCES)
        tell_of_hidden_mappings(pid);
    encode_mappings(encoder, pid, maps, build_ids);
}

void existing_encode_tasks(const struct encoder *encoder, const struct target *target)
{
    struct table seen = {0};
    AUTO_ARRAY int_list processes = target_processes(target);

    /* The held workload is still a copy of hookperf. Its exec brings its name and mappings. */
    if (target->workload)
        encode_fork(encoder, target->workload, target->workload, getpid(), getpid());
    array_each (pid, &processes)
        existing_encode_process(encoder, *pid, &seen);
    table_free_values(&seen);
}
