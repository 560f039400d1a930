#include "probe/prologue.h"

#include "probe/instructions.h"

#define LONGEST_PROLOGUE 1024 /* bytes */
#define WORD 8U

/* What was in a place at the entry, plus a number. It is unknown if none of its bytes are left. */
struct value {
    struct place place;
    int64_t addend;
    unsigned size;
};

struct store {
    int64_t position;
    unsigned size;
    struct value value;
    bool is_padding; /* a push of any register is a short way to make room */
};

struct prologue {
    struct value registers[ABI_PC_REGISTER];
    struct value framed[ABI_PC_REGISTER]; /* the same, once the frame is complete */
    ARRAY(struct store) stores;
    size_t framing_stores; /* how many of those come before that */
};

static bool is_position(const struct value *value)
{
    return value->size == WORD && value->place.base == ABI_STACK_REGISTER && !value->place.loads;
}

static struct value sum_of(const struct prologue *prologue, const struct operand *operand)
{
    if (operand->base < 0 || operand->base >= ABI_PC_REGISTER)
        return (struct value){0};

    struct value value = prologue->registers[operand->base];
    value.addend += operand->offset;
    return value;
}

static bool overlaps(const struct store *store, int64_t position, unsigned size)
{
    return store->position < position + size && position < store->position + store->size;
}

static struct value load(const struct prologue *prologue, struct value address, unsigned size)
{
    for (size_t i = prologue->stores.count; is_position(&address) && i--;) {
        const struct store *store = &prologue->stores.items[i];

        if (overlaps(store, address.addend, size))
            return store->position == address.addend ? store->value : (struct value){0};
    }
    if (address.size < WORD || address.place.loads == MOST_LOADS ||
        (is_position(&address) && address.addend < ABI_CALL_PUSHES))
        return (struct value){0};
    address.place.offsets[address.place.loads++] = address.addend;
    return (struct value){address.place, .size = size};
}

static void execute(struct prologue *prologue, const struct instruction *instruction)
{
    uint64_t unexplained = instruction->written;

    for (int i = 0; i < instruction->move_count; i++) {
        const struct move *move = &instruction->moves[i];
        struct value value = sum_of(prologue, &move->from), address = sum_of(prologue, &move->to);

        if (move->from.in_memory)
            value = load(prologue, value, move->size);
        value.size = MIN(value.size, move->size);
        if (move->to.in_memory && is_position(&address)) {
            bool is_padding = (instruction->written >> ABI_STACK_REGISTER & 1) &&
                              !value.place.loads && !abi_is_argument_register(value.place.base);

            array_push(&prologue->stores,
                       (struct store){address.addend, move->size, value, is_padding});
        } else if (!move->to.in_memory && move->to.base >= 0 && move->to.base < ABI_PC_REGISTER) {
            prologue->registers[move->to.base] = value;
            unexplained &= ~(1ULL << move->to.base);
        }
    }
    for (int i = 0; i < ABI_PC_REGISTER; i++) {
        if (unexplained >> i & 1)
            prologue->registers[i].size = 0;
    }
}

struct prologue *prologue_read(struct binary *binary, uint64_t entry, uint64_t end)
{
    struct prologue *prologue = xzalloc(sizeof(*prologue));
    AUTO_ARRAY instruction_list code = {0};
    uint64_t limit = MIN(binary_bounds(binary, entry).end, entry + LONGEST_PROLOGUE);

    for (int i = 0; i < ABI_PC_REGISTER; i++)
        prologue->registers[i] = (struct value){{.base = i}, .size = WORD};
    if (instructions_prepare() == 0)
        instructions_decode(binary, (struct address_range){entry, limit}, &code);
    array_each (instruction, &code) {
        if (instruction->address == end) {
            memcpy(prologue->framed, prologue->registers, sizeof(prologue->framed));
            prologue->framing_stores = prologue->stores.count;
        }
        if (instruction->flow > FLOW_PADDING)
            break;
        execute(prologue, instruction);
    }
    return prologue;
}

void prologue_free(struct prologue *prologue)
{
    if (prologue)
        array_free(&prologue->stores);
    free(prologue);
}

bool prologue_position(const struct prologue *prologue, int base, int64_t *position)
{
    if (base < 0 || base >= ABI_PC_REGISTER || !is_position(&prologue->framed[base]))
        return false;
    *position = prologue->framed[base].addend;
    return true;
}

bool prologue_origin(const struct prologue *prologue, int number, struct place *origin)
{
    const struct value *value = &prologue->framed[number];

    if (!value->size || value->addend || is_position(value) || value->place.base == number)
        return false;
    *origin = value->place;
    return true;
}

bool prologue_fills(const struct prologue *prologue, int64_t position)
{
    for (size_t i = 0; i < prologue->framing_stores; i++) {
        if (prologue->stores.items[i].position == position)
            return true;
    }
    return false;
}

/* A later store to the same bytes is an assignment to the parameter. */
static bool is_first(const struct prologue *prologue, const struct store *store)
{
    for (const struct store *other = prologue->stores.items; other < store; other++) {
        if (!other->is_padding && overlaps(other, store->position, store->size))
            return false;
    }
    return true;
}

void prologue_add_pieces(const struct prologue *prologue, int64_t position, unsigned offset,
                         unsigned size, struct variable *variable)
{
    array_each (store, &prologue->stores) {
        const struct value *value = &store->value;
        int64_t start = store->position - position;
        bool is_argument = !store->is_padding && !is_position(value);

        if (start >= 0 && start < size && value->size && !value->addend && is_argument &&
            is_first(prologue, store))
            variable_add_piece(variable, (struct piece){offset + start, value->size, value->place});
    }
}
