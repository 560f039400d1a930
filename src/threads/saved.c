#include "threads/saved.h"

#include <sys/stat.h>

#include "base/log.h"
#include "bpf/base/diagnose.h"
#include "bpf/load/object.h"
#include "threads/saved_state.h"

#define FIRST_PID_NAMESPACE 0xeffffffc /* its inode, on every kernel */

/* Where `struct pt_regs` has the register with that DWARF number. */
static unsigned word_of(unsigned number)
{
#if defined(__x86_64__)
    static const uint8_t words[] = {10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16};

    return words[number];
#else
    return number;
#endif
}

static int walk(struct buffer *list)
{
    if (diagnose_permission())
        return -1;

    struct hp_object *object = object_open_embedded("src/threads/saved.bpf.o");
    int result = !object || object_load(object) ? -1 : object_walk(object, list);

    object_free(object);
    return result;
}

static const struct saved_thread *find(struct saved_threads *saved, int tid)
{
    if (!saved->has_walked) {
        saved->has_walked = true;
        if (walk(&saved->list))
            log_detail("BPF cannot read the registers of threads: %s", failure_message());

        struct saved_thread *list = (void *)saved->list.bytes;
        for (size_t i = 0; i < saved->list.size / sizeof(*list); i++)
            table_put(&saved->by_tid, list[i].tid, &list[i]);
    }
    return table_get(&saved->by_tid, tid);
}

bool saved_registers(struct saved_threads *saved, const struct glimpse *glimpse,
                     uint64_t registers[ARCH_MAX_REGISTERS])
{
    const struct arch_registers *arch = arch_registers(ARCH_NAME);
    const struct saved_thread *thread = find(saved, glimpse->tid);

    if (!thread || thread->switches != glimpse->switches ||
        thread->words[word_of(arch->sp)] != glimpse->sp ||
        thread->words[word_of(arch->pc)] != glimpse->pc)
        return false;
    for (unsigned number = 0; number < arch->count; number++)
        registers[number] = thread->words[word_of(number)];
    return true;
}

int saved_kernel_tid(struct saved_threads *saved, int tid)
{
    struct stat namespace;

    if (stat("/proc/self/ns/pid", &namespace) || namespace.st_ino == FIRST_PID_NAMESPACE)
        return tid;

    const struct saved_thread *thread = find(saved, tid);
    return thread ? (int)thread->kernel_tid : 0;
}

void saved_threads_free(struct saved_threads *saved)
{
    buffer_free(&saved->list);
    table_free(&saved->by_tid);
}
