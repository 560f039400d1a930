/*
 * All of the wrapper stands before the program, so the program's own jumps and calls stay right:
 *
 *              goto start
 *     verdict: if r0 == 0 and no relay takes that verdict goto out
 *     keep:    r0 = 1
 *     out:     exit
 *     start:   unless hp_is_target() goto keep
 *              r2 = err, r3 to r5 = the arguments
 *              the program, with `goto verdict` for each `exit`
 */
#include "bpf/load/wrapper.h"

#include "bpf/load/relay_state.h"
#include "bpf/load/tracker_state.h"

#define VERDICT 1
#define CONTEXT BPF_REG_6
#define ERROR BPF_REG_7
#define VALUE BPF_REG_3 /* where the helpers that read memory take their address */
#define FRAME BPF_REG_10
#define SCRATCH (-16) /* two words, for a bit-field that spans nine bytes */
#define ARGUMENT_SLOT(index) (-24 - 8 * (int)(index))

typedef ARRAY(struct bpf_insn) code;

static void emit(code *out, int operation, int target, int source, int offset, int64_t constant)
{
    array_push(out,
               (struct bpf_insn){operation, target, source, (int16_t)offset, (int32_t)constant});
}

static void compute(code *out, int operation, int target, int64_t constant)
{
    emit(out, BPF_ALU64 | operation, target, 0, 0, constant);
}

static void combine(code *out, int operation, int target, int source)
{
    emit(out, BPF_ALU64 | operation | BPF_X, target, source, 0, 0);
}

static void load(code *out, int size, int target, int base, int offset)
{
    emit(out, BPF_LDX | BPF_MEM | size, target, base, offset, 0);
}

static void store(code *out, int size, int slot, int source)
{
    emit(out, BPF_STX | BPF_MEM | size, FRAME, source, slot, 0);
}

/* `kind` is zero for a number, or BPF_PSEUDO_MAP_FD. */
static void set_wide(code *out, int target, int kind, int64_t constant)
{
    emit(out, BPF_LD | BPF_DW, target, kind, 0, constant);
    emit(out, 0, 0, 0, 0, constant >> 32);
}

static void point_to_scratch(code *out, int target)
{
    combine(out, BPF_MOV, target, FRAME);
    compute(out, BPF_ADD, target, SCRATCH);
}

static void call(code *out, enum bpf_func_id helper)
{
    emit(out, BPF_JMP | BPF_CALL, 0, 0, 0, helper);
}

/* Tests r0. Returns the jump's index, for land() to give it a later destination. */
static size_t jump(code *out, int test, int constant, size_t destination)
{
    emit(out, BPF_JMP | test, BPF_REG_0, 0, (int)destination - (int)out->count - 1, constant);
    return out->count - 1;
}

static void land(code *out, size_t from)
{
    out->items[from].off = (int16_t)(out->count - from - 1);
}

/* Looks up the key in r0. Returns the index of the jump for a key that is absent. */
static size_t emit_lookup(code *out, int map, size_t if_absent)
{
    store(out, BPF_W, SCRATCH, BPF_REG_0);
    set_wide(out, BPF_REG_1, BPF_PSEUDO_MAP_FD, map);
    point_to_scratch(out, BPF_REG_2);
    call(out, BPF_FUNC_map_lookup_elem);
    return jump(out, BPF_JEQ, 0, if_absent);
}

/* Goes on if a relay has asked, and has been told. Otherwise it returns zero. */
static void emit_drop(code *out, const struct target_maps *maps)
{
    compute(out, BPF_MOV, BPF_REG_0, 0);
    if (!maps) {
        emit(out, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
        return;
    }

    size_t is_absent = emit_lookup(out, maps->verdict, 0);
    combine(out, BPF_MOV, BPF_REG_1, BPF_REG_0);
    load(out, BPF_DW, BPF_REG_0, BPF_REG_1, 0);

    size_t has_asked = jump(out, BPF_JNE, RELAY_IDLE, 0);
    land(out, is_absent);
    emit(out, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
    land(out, has_asked);
    emit(out, BPF_ST | BPF_MEM | BPF_DW, BPF_REG_1, 0, 0, RELAY_DROPS);
}

/* Returns the index of `keep`. */
static size_t emit_verdict(code *out, const struct wrapper *wrapper)
{
    size_t to_start = jump(out, BPF_JA, 0, 0);

    if (wrapper->result == RESULT_INT_KEEPS || wrapper->result == RESULT_LONG_KEEPS) {
        size_t to_keep = out->count;

        emit(out, (wrapper->result == RESULT_INT_KEEPS ? BPF_JMP32 : BPF_JMP) | BPF_JNE, BPF_REG_0,
             0, 0, 0);
        emit_drop(out, wrapper->only_for);
        land(out, to_keep);
    }

    size_t keep = out->count;
    compute(out, BPF_MOV, BPF_REG_0, 1);
    emit(out, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
    land(out, to_start);
    return keep;
}

/* hp_is_target(), for an object that need not have included it. */
static void emit_target_test(code *out, const struct target_maps *maps, size_t if_not)
{
    compute(out, BPF_MOV, BPF_REG_0, 0);
    emit_lookup(out, maps->scope, if_not);
    load(out, BPF_W, BPF_REG_0, BPF_REG_0, 0);
    jump(out, BPF_JEQ, SCOPE_NONE, if_not);

    size_t is_all = jump(out, BPF_JEQ, SCOPE_ALL, 0);
    size_t is_tasks = jump(out, BPF_JEQ, SCOPE_TASKS, 0);

    set_wide(out, BPF_REG_1, BPF_PSEUDO_MAP_FD, maps->group);
    compute(out, BPF_MOV, BPF_REG_2, 0);
    call(out, BPF_FUNC_current_task_under_cgroup);
    jump(out, BPF_JNE, 1, if_not);

    size_t is_in_group = jump(out, BPF_JA, 0, 0);

    land(out, is_tasks);
    call(out, BPF_FUNC_get_current_pid_tgid);
    emit_lookup(out, maps->tasks, if_not);
    land(out, is_all);
    land(out, is_in_group);
}

/* A read that fails gives zero. The plain helper takes a user's pointer as well as the kernel's. */
static void emit_read(code *out, unsigned size, bool in_user_space)
{
    emit(out, BPF_ST | BPF_MEM | BPF_DW, FRAME, 0, SCRATCH, 0);
    point_to_scratch(out, BPF_REG_1);
    compute(out, BPF_MOV, BPF_REG_2, size);
    call(out, in_user_space ? BPF_FUNC_probe_read_user : BPF_FUNC_probe_read);
    combine(out, BPF_OR, ERROR, BPF_REG_0);
    load(out, BPF_DW, VALUE, FRAME, SCRATCH);
}

/* After a read of nine bytes: makes the value the 64 bits from `shift` up. */
static void emit_ninth_byte(code *out, int shift)
{
    compute(out, BPF_RSH, VALUE, shift);
    load(out, BPF_B, BPF_REG_0, FRAME, SCRATCH + (int)sizeof(uint64_t));
    compute(out, BPF_LSH, BPF_REG_0, 64 - shift);
    combine(out, BPF_OR, VALUE, BPF_REG_0);
}

/* A string is passed as its address. */
static void emit_fetch(code *out, const struct fetch *fetch, bool in_user_space)
{
    const struct place *place = &fetch->place;
    int bits = (int)(fetch->bits ?: fetch->size * 8);
    int shift = (int)fetch->shift;

    if (place->base == BASE_CONSTANT)
        set_wide(out, VALUE, 0, place->constant);
    else
        load(out, BPF_DW, VALUE, CONTEXT, abi_register_offset(place->base));
    if (place->scale) {
        load(out, BPF_DW, BPF_REG_0, CONTEXT, abi_register_offset(place->index));
        compute(out, BPF_MUL, BPF_REG_0, place->scale);
        combine(out, BPF_ADD, VALUE, BPF_REG_0);
    }
    for (int i = 0; i < place->loads; i++) {
        compute(out, BPF_ADD, VALUE, place->offsets[i]);
        if (i + 1 < place->loads)
            emit_read(out, sizeof(void *), in_user_space);
        else if (fetch->kind != FETCH_STRING)
            emit_read(out, fetch->size, in_user_space);
    }
    if (fetch->size == NINE_BYTES) {
        emit_ninth_byte(out, shift);
        shift = 0;
    }
    if (fetch->kind != FETCH_STRING && bits < 64) {
        compute(out, BPF_LSH, VALUE, 64 - bits - shift);
        compute(out, fetch->is_signed ? BPF_ARSH : BPF_RSH, VALUE, 64 - bits);
    }
}

static void emit_wrapper(code *out, const struct wrapper *wrapper)
{
    bool has_verdict = wrapper->result != RESULT_UNCHANGED || wrapper->only_for;
    size_t keep = has_verdict ? emit_verdict(out, wrapper) : 0;

    combine(out, BPF_MOV, CONTEXT, BPF_REG_1);
    compute(out, BPF_MOV, ERROR, 0);
    if (wrapper->only_for)
        emit_target_test(out, wrapper->only_for, keep);
    for (size_t i = 0; i < wrapper->argument_count; i++) {
        emit_fetch(out, &wrapper->arguments[i], wrapper->in_user_space);
        store(out, BPF_DW, ARGUMENT_SLOT(i), VALUE);
    }
    combine(out, BPF_MOV, BPF_REG_1, CONTEXT);
    combine(out, BPF_MOV, BPF_REG_2, ERROR);
    for (size_t i = 0; i < wrapper->argument_count; i++)
        load(out, BPF_DW, BPF_REG_3 + (int)i, FRAME, ARGUMENT_SLOT(i));
}

/* Records of functions and lines start with an instruction's index. The first must stay zero. */
static void shift_records(const void *records, size_t count, size_t size, size_t distance)
{
    for (size_t i = 1; i < count; i++)
        *(uint32_t *)((char *)records + i * size) += distance;
}

int wrapper_apply(const struct wrapper *wrapper, struct bpf_program *program,
                  struct bpf_prog_load_opts *options)
{
    const struct bpf_insn *original = bpf_program__insns(program);
    AUTO_ARRAY code out = {0};

    emit_wrapper(&out, wrapper);
    shift_records(options->func_info, options->func_info_cnt, options->func_info_rec_size,
                  out.count);
    shift_records(options->line_info, options->line_info_cnt, options->line_info_rec_size,
                  out.count);
    for (size_t i = 0; i < bpf_program__insn_cnt(program); i++) {
        bool returns = i < wrapper->main_length && original[i].code == (BPF_JMP | BPF_EXIT);

        if (returns && wrapper->result != RESULT_UNCHANGED)
            jump(&out, BPF_JA, 0, VERDICT);
        else
            array_push(&out, original[i]);
    }
    return bpf_program__set_insns(program, out.items, out.count);
}
