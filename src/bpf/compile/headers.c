#include "bpf/compile/compile.h"

#include <bpf/btf.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/embedded.h"
#include "base/files.h"
#include "base/table.h"
#include "bpf/base/diagnose.h"
#include "types/kernel.h"

/* libbpf's headers look for this guard, and programs for this switch. */
static const char opening[] =
    "#ifndef __VMLINUX_H__\n"
    "#define __VMLINUX_H__\n"
    "#ifndef BPF_NO_PRESERVE_ACCESS_INDEX\n"
    "#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)\n"
    "#endif\n";
static const char closing[] = "#ifndef BPF_NO_PRESERVE_ACCESS_INDEX\n"
                              "#pragma clang attribute pop\n"
                              "#endif\n"
                              "#endif\n";
static const char apology[] = "#error this kernel has no " KERNEL_BTF
                              " to make vmlinux.h from; include <linux/bpf.h> instead\n";

static void print_to(void *stream, const char *format, va_list arguments)
{
    vfprintf(stream, format, arguments);
}

/* The kernel's zlib has a typedef of this name, which is better spent on a user's map. */
static void free_the_name_config(struct btf *btf)
{
    int id = btf__find_by_name_kind(btf, "config", BTF_KIND_TYPEDEF);
    int name = id > 0 ? btf__add_str(btf, "config___kernel") : -1;

    if (name > 0)
        ((struct btf_type *)btf__type_by_id(btf, id))->name_off = name;
}

static int print_types(FILE *stream, const struct buffer *raw)
{
    diagnose_begin();

    struct btf *btf = btf__new(raw->bytes, raw->size);
    if (btf)
        free_the_name_config(btf);

    struct btf_dump *dump = btf ? btf_dump__new(btf, print_to, stream, NULL) : NULL;
    bool failed = !dump;

    fputs(opening, stream);
    for (uint32_t id = 1; !failed && id < btf__type_cnt(btf); id++)
        failed = btf_dump__dump_type(dump, id);
    fputs(closing, stream);
    if (failed)
        diagnose_failure();
    btf_dump__free(dump);
    btf__free(btf);
    return failed ? fail_within("cannot make vmlinux.h from " KERNEL_BTF) : 0;
}

static int write_vmlinux(const char *path, const struct buffer *raw)
{
    if (!raw->size)
        return file_replace(path, apology, sizeof(apology) - 1);

    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return fail_errno("cannot make vmlinux.h");

    int result = print_types(stream, raw);
    fclose(stream);
    return result ?: file_replace(path, text, size);
}

char *headers_directory(const char *cache)
{
    const struct embedded_file *own = embedded_find("include/hookperf.bpf.h");
    AUTO_BUFFER struct buffer btf = {0};

    /* Without BTF, a program that does not include vmlinux.h still compiles. */
    if (file_read(KERNEL_BTF, &btf))
        buffer_truncate(&btf, 0);

    uint64_t hash = hash_bytes(hash_bytes(0, btf.bytes, btf.size), own->bytes, embedded_size(own));
    char *directory = xformat("%s/include-" HOOKPERF_VERSION "-%016" PRIx64, cache, hash);
    AUTO_FREE char *own_path = xformat("%s/hookperf.bpf.h", directory);
    AUTO_FREE char *vmlinux_path = xformat("%s/vmlinux.h", directory);

    mkdir(directory, 0700);
    if ((!file_allows(own_path, R_OK) && file_replace(own_path, own->bytes, embedded_size(own))) ||
        (!file_allows(vmlinux_path, R_OK) && write_vmlinux(vmlinux_path, &btf))) {
        free(directory);
        return NULL;
    }
    return directory;
}
