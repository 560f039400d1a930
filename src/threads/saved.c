#include "threads/saved.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"
#include "base/system.h"
#include "bpf/base/diagnose.h"
#include "bpf/load/object.h"
#include "probe/abi.h"
#include "threads/saved_state.h"

static uint64_t register_of(const struct saved_thread *thread, unsigned number)
{
    return thread->words[abi_register_offset((int)number) / sizeof(*thread->words)];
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
        register_of(thread, arch->sp) != glimpse->sp ||
        register_of(thread, arch->pc) != glimpse->pc)
        return false;
    for (unsigned number = 0; number < arch->count; number++)
        registers[number] = register_of(thread, number);
    return true;
}

/*
 * glibc tells the kernel of a list in its description of the thread. On x86-64 the thread pointer
 * is the start of that description, which holds its own address there and two words later.
 */
static uint64_t pointer_by_robust_list(const struct glimpse *glimpse)
{
    uint64_t head = 0, words[128];
    size_t size;

    if (syscall(SYS_get_robust_list, glimpse->tid, &head, &size) ||
        glimpse_read(glimpse, head - sizeof(words), words, sizeof(words)) < sizeof(words))
        return 0;
    for (size_t i = 0; i + 2 < COUNT_OF(words); i++) {
        if (words[i] == head - sizeof(words) + i * sizeof(*words) && words[i + 2] == words[i])
            return words[i];
    }
    return 0;
}

uint64_t saved_thread_pointer(struct saved_threads *saved, const struct glimpse *glimpse)
{
    uint64_t pointer = pointer_by_robust_list(glimpse);
    const struct saved_thread *thread = pointer ? NULL : find(saved, glimpse->tid);

    return thread ? thread->thread_pointer : pointer;
}

int saved_kernel_tid(struct saved_threads *saved, int tid)
{
    if (!system_pid_namespace())
        return tid;

    const struct saved_thread *thread = find(saved, tid);
    return thread ? (int)thread->kernel_tid : 0;
}

void saved_threads_free(struct saved_threads *saved)
{
    buffer_free(&saved->list);
    table_free(&saved->by_tid);
}
