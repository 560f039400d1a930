/* Binaries, and where an address space has them mapped. */
#pragma once

#include "base/memory.h"
#include "base/table.h"
#include "elf/build_id.h"
#include "stream/mapping_tree.h"

/* One version of a file with code in it, or a pseudo-file such as "[vdso]". */
struct dso {
    char *path;
    struct build_id build_id;
    uint64_t inode;      /* zero when unknown */
    uint64_t generation; /* tells apart the files that have had that inode; see elf/stamp.h */
    /* In the kernel's image: a symbol and where it was, which differs from boot to boot. */
    const char *anchor;
    uint64_t anchor_address;
    /* Not zero for one function that the kernel generated, as for BPF. `path` is its name. */
    uint16_t ksymbol_type;
    bool kernel;
    bool anonymous; /* memory without a file, so any code in it comes from a JIT compiler */
    size_t index;   /* in its set, for those who keep something for each dso */
};

/* A zeroed set is empty. Its dsos live as long as it does. */
struct dso_set {
    ARRAY(struct dso *) list;
    struct table by_identity; /* by hash */
    struct table by_path;     /* one for each hash of a path */
    struct table listed_ids;  /* of struct build_id, by the hash of a path */
};

/* Finds or adds the dso that is described. */
struct dso *dso_set_intern(struct dso_set *set, const struct dso *described);
/* A file may list build ids apart from its mappings. Dsos added later without one get these. */
void dso_set_list_id(struct dso_set *set, const char *path, const struct build_id *id);
const struct build_id *dso_set_listed_id(const struct dso_set *set, const char *path);
bool dso_set_has_path(const struct dso_set *set, const char *path);
void dso_set_free(struct dso_set *set);

/* A process, from its fork or exec to its next exec. */
struct process {
    int pid, ppid;             /* not above zero when unknown */
    uint32_t serial;           /* tells apart the holders of one pid */
    const struct dso *jitdump; /* the file in which it describes its generated code; or NULL */
    uint64_t jitdump_offset;   /* added to a sample's time, it gives the time in that file */
};

/* A runtime maps such a file only so that recordings tell where it is. */
bool path_is_jitdump(const char *path);

/* The mappings that the threads of a process share. They do not overlap. */
struct space {
    struct mapping_tree *mappings;
    size_t changes;   /* since it was its parent's, which tells how much memory is its own */
    uint64_t version; /* two spaces with one version have the same mappings */
    unsigned users;
    struct process process;
    struct space *before_exec; /* the process's previous one, for stacks that BPF took then */
};

/* Starts as a copy of `parent`, or empty when that is NULL. */
struct space *space_new(const struct space *parent);
struct space *space_share(struct space *space);
void space_release(struct space *space);

/* As mmap() does, this replaces whatever was in the range. Without a dso, it leaves a hole. */
void space_map(struct space *space, struct mapping mapping);
const struct mapping *space_find(const struct space *space, uint64_t address);
/* `space` may be NULL. */
bool space_is_32_bit(const struct space *space);

/* In order of address. */
#define space_each(item, space)                                                      \
    for (const struct mapping *item = mapping_tree_next((space)->mappings, 0); item; \
         item = mapping_tree_next((space)->mappings, item->end))
