#include "bpf/kernel/tutor.h"

#include <bpf/bpf.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "probe/abi.h"
#include "symbols/kernel_rule.h"
#include "symbols/stepped_rule.h"

/* What is evicted is asked for again. */
#define MOST_FILES 4096
#define MOST_RULES 32768
#define FARTHEST_BLOCK 256 /* bytes from an address */
/* Python's stubs have a rule that other generated code lacks, so they count as a file. */
#define PYTHON_STUBS (1ULL << 21)
/* The offset of stepped code is its address, which takes the room of so many files. */
#define FILES_IN_A_SPACE (1ULL << (48 - HP_FILE_SHIFT))
/* Generated code may be replaced. Then its rules lead nowhere, and the kernel asks again. */
#define STEP_LIFETIME SECOND

int tutor_open(struct tutor *tutor)
{
    const struct arch_registers *arch = arch_registers(ARCH_NAME);
    struct hp_unwinder *unwinder = &tutor->unwinder;

    if (tutor_is_open(tutor))
        return 0;
    tutor_close(tutor);
    *unwinder = (struct hp_unwinder){
        .files_fd = bpf_map_create(BPF_MAP_TYPE_LRU_HASH, "hp_code_files", sizeof(uint64_t),
                                   sizeof(struct hp_unwind_file), MOST_FILES, NULL),
        .pc = abi_register_offset(ABI_PC_REGISTER),
        .sp = abi_register_offset(ABI_STACK_REGISTER),
        .fp = abi_register_offset(ABI_FRAME_REGISTER),
        .link = arch->link ? abi_register_offset((int)arch->link) : HP_NO_REGISTER,
        .mode = ABI_MODE_OFFSET,
        .mode_mask = ABI_MODE_MASK,
        .mode_of_32_bits = ABI_MODE_OF_32_BITS,
        .page_size = getpagesize(),
        .signal_sp =
            offsetof(ucontext_t, uc_mcontext.ABI_CONTEXT_SP) - offsetof(ucontext_t, uc_stack),
        .code_mask = (int64_t)arch->code_mask,
    };
    if (unwinder->files_fd > 0)
        unwinder->rules_fd = bpf_map_create(BPF_MAP_TYPE_LRU_HASH, "hp_rules", sizeof(uint64_t),
                                            sizeof(struct hp_unwind_rule), MOST_RULES, NULL);
    return tutor_is_open(tutor) ? 0 : fail_errno("cannot make the maps for unwinding stacks");
}

void tutor_close(struct tutor *tutor)
{
    if (tutor->unwinder.files_fd > 0)
        close(tutor->unwinder.files_fd);
    if (tutor_is_open(tutor))
        close(tutor->unwinder.rules_fd);
    table_free(&tutor->lessons);
    table_free(&tutor->answers);
    *tutor = (struct tutor){0};
}

/* From 1, since key 0 is taken. */
static uint64_t number_of(const struct dso *dso)
{
    return dso->index + 1;
}

static uint64_t place_of(const struct location *location)
{
    return (number_of(location->dso) << HP_FILE_SHIFT) +
           (location->dso->anonymous ? 0 : location->file_offset);
}

static uint64_t number_of_stepped(const struct dso *dso)
{
    return PYTHON_STUBS + number_of(dso) * FILES_IN_A_SPACE;
}

static uint64_t time_in(const struct table *times, uint64_t key)
{
    return (uintptr_t)table_get(times, key);
}

static void note_time(struct table *times, uint64_t key)
{
    table_put(times, key, (void *)(uintptr_t)clock_now()); /* NOLINT(performance-no-int-to-ptr) */
}

static uint64_t question_of(const struct hp_stack_record *sent)
{
    return hash_mix(hash_mix(0, sent->file_key), sent->file_offset);
}

bool tutor_is_needed(const struct tutor *tutor, const struct hp_stack_record *sent)
{
    return sent->file_key && time_in(&tutor->answers, question_of(sent)) < sent->time;
}

static void teach_rule(struct tutor *tutor, uint64_t key, struct hp_unwind_rule rule)
{
    bpf_map_update_elem(tutor->unwinder.rules_fd, &key, &rule, BPF_ANY);
    note_time(&tutor->lessons, key);
}

/*
 * After DW_CFA_restore_state, libdw says that a rule begins where it was remembered, which is
 * before an epilogue. Only its ends are right, so this follows those up to the location.
 */
static uint64_t true_reach_before(struct symbolizer *symbolizer, const struct location *location,
                                  uint64_t before)
{
    while (before) {
        struct location start = *location;

        start.address -= before;
        start.file_offset -= before;

        const struct cfi_rule *rule = symbolizer_rule(symbolizer, &start);
        uint64_t length = rule ? cfi_rule_reach(rule).after : 0;
        if (length > before)
            break;
        before -= MAX(length, 1);
    }
    return before;
}

static void teach_blocks_around(struct tutor *tutor, struct symbolizer *symbolizer,
                                const struct location *location)
{
    const struct cfi_rule *rule = symbolizer_rule(symbolizer, location);
    struct cfi_reach reach = rule ? cfi_rule_reach(rule) : (struct cfi_reach){0};
    struct hp_unwind_rule taught = kernel_rule_at(symbolizer, location);
    uint64_t before = true_reach_before(symbolizer, location, MIN(reach.before, FARTHEST_BLOCK));
    uint64_t first = place_of(location) - before;
    uint64_t end = place_of(location) + MIN(reach.after, FARTHEST_BLOCK);

    for (uint64_t block = ALIGN_UP(first, 1 << HP_BLOCK_SHIFT) >> HP_BLOCK_SHIFT;
         block < end >> HP_BLOCK_SHIFT; block++) {
        uint64_t offset = location->file_offset + (block << HP_BLOCK_SHIFT) - place_of(location);

        if (!symbolizer_distrusts(symbolizer, location->dso, offset, 1 << HP_BLOCK_SHIFT))
            teach_rule(tutor, -block, taught);
    }
}

/* A file that is missing now may be found later, so nothing is said of its code. */
static bool is_teachable(struct symbolizer *symbolizer, const struct space *space,
                         const struct location *location)
{
    if (location->dso == &runtime_dso)
        return false;
    /* Code without a table may be a runtime's: see tutor_teach_steps(). */
    if (symbolizer_stepper(symbolizer, space) && !symbolizer_rule(symbolizer, location))
        return false;
    if (location->dso->anonymous)
        return !unwind_may_be_python_stub(symbolizer, location);
    return symbolizer_rule(symbolizer, location) || symbolizer_has_file(symbolizer, location);
}

static void teach_file(struct tutor *tutor, struct symbolizer *symbolizer,
                       const struct space *space, const struct location *location, uint64_t key)
{
    struct hp_unwind_file file = {number_of(location->dso),
                                  location->dso->anonymous ? HP_CODE_GENERATED : HP_CODE_IN_FILE};
    bool is_stepped = symbolizer_stepper(symbolizer, space);

    if (is_stepped && location->dso->anonymous) {
        file = (struct hp_unwind_file){number_of_stepped(location->dso), HP_CODE_STEPPED};
    } else if (unwind_may_be_python_stub(symbolizer, location)) {
        uint64_t place = PYTHON_STUBS << HP_FILE_SHIFT;

        file.number = PYTHON_STUBS;
        teach_rule(tutor, 2 * place, (struct hp_unwind_rule){.flags = HP_RULE_ASKS});
        teach_rule(tutor, 2 * place + 1, kernel_rule_of_python_stub);
    } else if (!is_teachable(symbolizer, space, location) &&
               !(is_stepped && symbolizer_has_file(symbolizer, location))) {
        file.kind = HP_CODE_ASKS;
    }
    bpf_map_update_elem(tutor->unwinder.files_fd, &key, &file, BPF_ANY);
}

void tutor_teach(struct tutor *tutor, struct symbolizer *symbolizer, const struct space *space,
                 const struct hp_stack_record *sent, struct chain chain)
{
    struct location asked = location_in(space, sent->address, false);
    struct chain user = chain_user_part(chain);

    /* Otherwise records have been lost, and the mappings are not those that the kernel saw. */
    if (!asked.dso || (!asked.dso->anonymous && asked.file_offset != sent->file_offset))
        return;
    if (sent->flags & HP_STACK_AT_ENTRY)
        teach_rule(tutor, 0, kernel_rule_at_entry(symbolizer_registers(symbolizer)));
    for (size_t i = 0; i < user.length; i++) {
        struct location location = location_in(space, user.words[i], false);
        bool is_exact = i == 0 || user.words[i - 1] == PERF_CONTEXT_USER;

        /* The kernel takes the address of a signal frame or a fiber's root for a return address. */
        for (int is_return = !is_exact; location.dso && is_return <= (i > 0); is_return++) {
            uint64_t key = 2 * place_of(&location) + is_return;

            location.is_return_address = is_return;
            if ((location.address == sent->address || !time_in(&tutor->lessons, key)) &&
                is_teachable(symbolizer, space, &location))
                teach_rule(tutor, key, kernel_rule_at(symbolizer, &location));
        }
    }
    if (user.length && user.words[0] == asked.address && !(sent->flags & HP_STACK_AT_ENTRY))
        teach_blocks_around(tutor, symbolizer, &asked);
    teach_file(tutor, symbolizer, space, &asked, sent->file_key);
    note_time(&tutor->answers, question_of(sent));
}

void tutor_teach_steps(struct tutor *tutor, struct symbolizer *symbolizer,
                       const struct space *space, const struct hp_stack_record *sent,
                       const stepped_frames *frames)
{
    uint64_t now = clock_now();

    array_each (frame, frames) {
        uint64_t pc = frame->thread.registers[frame->thread.arch->pc];
        struct location location = location_of_frame(space, pc, frame->is_in_call);

        if (!location.dso)
            continue;

        uint64_t place = location.dso->anonymous
                             ? (number_of_stepped(location.dso) << HP_FILE_SHIFT) + pc
                             : place_of(&location);
        uint64_t key = 2 * place + frame->is_in_call;

        if (pc == sent->address || time_in(&tutor->lessons, key) + STEP_LIFETIME < now)
            teach_rule(tutor, key, stepped_rule_at(symbolizer, space, &location, frame));
    }
}

void tutor_note_stepped_process(struct tutor *tutor, uint64_t key)
{
    bpf_map_update_elem(tutor->unwinder.files_fd, &key,
                        &(struct hp_unwind_file){.kind = HP_CODE_STEPPED}, BPF_ANY);
}

/* As in lua/hookperf/kernel/compiler/hashing.lua. */
uint64_t tutor_final_id(const struct space *space, const struct hp_stack_record *sent,
                        struct chain chain)
{
    uint64_t hash = 1;
    bool is_in_user = false;

    for (size_t i = 0; i < chain.length; i++) {
        uint64_t word = chain.words[i];

        is_in_user |= word == PERF_CONTEXT_USER;
        if (word >= PERF_CONTEXT_MAX)
            continue;
        if (is_in_user) {
            struct location location = location_in(space, word, false);

            word = location.dso && !location.dso->anonymous ? place_of(&location)
                                                            : word + sent->process;
        }
        hash = hash_mix(hash, word);
    }
    hash = hash_mix(hash, chain_end_of(chain));
    return hash >> (64 - HP_PROVISIONAL_BIT) | 1ULL << HP_ID_BIT;
}
