/* Names for addresses. A binary is read when an address in it is first asked about. */
#pragma once

#include "symbols/cfi.h"
#include "symbols/runtime_frames.h"
#include "symbols/sources.h"

/* An address, tied to what was mapped there at the time: it can be named at any later time. */
struct location {
    uint64_t address;
    uint64_t file_offset;
    uint64_t map_start, map_end;
    const struct dso *dso;        /* NULL where nothing is known to be mapped */
    const struct hp_frame *known; /* its names, if they were kept from an earlier time */
    struct process process;
    /* Only for generated code, which may be replaced: see symbolizer_date(). */
    uint64_t time;
    uint32_t version;
    bool kernel;
    bool is_return_address; /* so the call, and its function, lie just before it */
};

/* `space` may be NULL. */
struct location location_in(const struct space *space, uint64_t address, bool kernel);
/* For the address in a frame of a user stack. */
struct location location_of_frame(const struct space *space, uint64_t address,
                                  bool is_return_address);

/* Of the instruction: in its file, or else in memory. A call lies before its return address. */
static inline uint64_t location_offset(const struct location *location)
{
    return (location->kernel ? location->address : location->file_offset) -
           location->is_return_address;
}

static inline enum hp_frame_kind location_kind(const struct location *location)
{
    if (location->kernel)
        return HP_FRAME_KERNEL;
    if (location->dso == &runtime_dso)
        return HP_FRAME_RUNTIME;
    return location->dso && location->dso->anonymous ? HP_FRAME_GENERATED : HP_FRAME_NATIVE;
}

typedef ARRAY(struct hp_frame) frame_list;

struct symbolizer;

struct symbolizer *symbolizer_new(const struct symbol_sources *sources);
void symbolizer_free(struct symbolizer *symbolizer);
struct hp_frame symbolizer_name(struct symbolizer *symbolizer, const struct location *location);
/*
 * Appends its own frame. With HP_SOURCE, each call that was inlined there comes first, innermost
 * out. Returns whether their source will always be the same.
 */
bool symbolizer_add_frames(struct symbolizer *symbolizer, const struct location *location,
                           enum hp_detail detail, frame_list *frames);
/* As "name" or "name+0x8"; NULL unless a symbol covers the address. `space` may be NULL. */
const char *symbolizer_variable(struct symbolizer *symbolizer, const struct space *space,
                                uint64_t address);
/* Ties generated code to what was there at that raw time. Other locations need none. */
void symbolizer_date(struct symbolizer *symbolizer, struct location *location, uint64_t time);
/* Whether the process's generated code is known to have different names at different times. */
bool symbolizer_has_versions(const struct symbolizer *symbolizer, const struct process *process);
/* Whether the recorded file can be found, or was when the recording saved its names. */
bool symbolizer_has_file(struct symbolizer *symbolizer, const struct location *location);
/* Whether a map that grows or a download that ends may yet name what has no name now. */
bool symbolizer_may_learn_more(const struct symbolizer *symbolizer,
                               const struct location *location);
/* Whether the name will be the same later, and quicker to get. If so, it prepares for that. */
bool symbolizer_postpone(struct symbolizer *symbolizer, const struct location *location);

/* A symbol of the location's file, at the address that it has in that mapping's process. */
bool symbolizer_find(struct symbolizer *symbolizer, const struct location *location,
                     const char *name, uint64_t *address, uint64_t *size);
/* Likewise the file's first byte. */
uint64_t symbolizer_base(struct symbolizer *symbolizer, const struct location *location);

/* As kernel_function(). */
uint64_t symbolizer_kernel_function(struct symbolizer *symbolizer, const char *name, uint64_t size);

struct runtime_frames *symbolizer_runtime_frames(struct symbolizer *symbolizer);

struct stepping {
    const struct space *space;
    struct thread_state *thread; /* becomes the caller's */
    bool is_in_call;
    bool may_go_on;         /* through the callers too, while they are generated code */
    struct buffer *frames;  /* gains what each frame stands for */
    bool has_read_register; /* set if the step has gone by one that unwinding does not follow */
};

/* Unwinds the frames of a runtime's code, which has no rules. A zeroed one has none. */
struct stepper {
    void *context;
    bool (*serves)(void *context, const struct space *space);
    /* If it serves: whether its steps say what frames stand for. Else a walk does. */
    bool (*names)(void *context, const struct space *space);
    enum hp_step_outcome (*step)(void *context, struct stepping *stepping);
};

void symbolizer_set_stepper(struct symbolizer *symbolizer, struct stepper stepper);
/* NULL unless it serves that process. */
const struct stepper *symbolizer_stepper(const struct symbolizer *symbolizer,
                                         const struct space *space);

/* Those of the recorded machine. NULL if its stacks cannot be unwound. */
const struct arch_registers *symbolizer_registers(struct symbolizer *symbolizer);
/* The file's unwind tables are wrong for these bytes, which from now on have no rule. */
void symbolizer_distrust(struct symbolizer *symbolizer, const struct dso *dso, uint64_t offset,
                         uint64_t size);
/* Whether that has been said of any of these. */
bool symbolizer_distrusts(const struct symbolizer *symbolizer, const struct dso *dso,
                          uint64_t offset, uint64_t size);
/* How to unwind from a user location, or NULL. It is valid until the symbolizer's next use. */
const struct cfi_rule *symbolizer_rule(struct symbolizer *symbolizer,
                                       const struct location *location);
/* The same for an address. It is quick for one that it has met, as unwinding meets most. */
const struct cfi_rule *symbolizer_rule_in(struct symbolizer *symbolizer, const struct space *space,
                                          uint64_t address, bool is_return_address);
