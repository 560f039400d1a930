#include "probe/abi.h"

#include <stdio.h>

#include "base/memory.h"

#define WORD 8
#define FLOAT_REGISTERS 8

static int integer_words(const struct abi_value *value)
{
    return value->word_has_integer[0] + value->word_has_integer[1];
}

static struct abi_place place_on_stack(struct abi_call *call, size_t size, size_t alignment)
{
    size_t offset = ALIGN_UP(call->stack, MAX(alignment, WORD));

    call->stack = offset + size;
    return (struct abi_place){.on_stack = true, .stack_offset = (int64_t)offset + ABI_CALL_PUSHES};
}

#if defined(__x86_64__)

static const struct {
    const char *name;
    int word; /* in struct pt_regs */
    const char *aliases;
} registers[] = {
    {"ax", 10, " rax eax ax al ah "},
    {"dx", 12, " rdx edx dx dl dh "},
    {"cx", 11, " rcx ecx cx cl ch "},
    {"bx", 5, " rbx ebx bx bl bh "},
    {"si", 13, " rsi esi si sil "},
    {"di", 14, " rdi edi di dil "},
    {"bp", 4, " rbp ebp bp bpl "},
    {"sp", 19, " rsp esp sp spl "},
    {"r8", 9, " r8 r8d r8w r8b "},
    {"r9", 8, " r9 r9d r9w r9b "},
    {"r10", 7, " r10 r10d r10w r10b "},
    {"r11", 6, " r11 r11d r11w r11b "},
    {"r12", 3, " r12 r12d r12w r12b "},
    {"r13", 2, " r13 r13d r13w r13b "},
    {"r14", 1, " r14 r14d r14w r14b "},
    {"r15", 0, " r15 r15d r15w r15b "},
    {"ip", 16, " rip "},
};

static const int argument_registers[] = {5, 4, 1, 2, 8, 9};
static const int syscall_registers[] = {5, 4, 1, 10, 8, 9};
static const int go_registers[] = {0, 3, 2, 5, 4, 8, 9, 10, 11};

const char *abi_register_name(int number)
{
    return registers[number].name;
}

int abi_register_offset(int number)
{
    return registers[number].word * WORD;
}

struct abi_call abi_call_returning(const struct abi_value *result)
{
    /* The address for a large result goes first. */
    return (struct abi_call){.integers = result->size > 2UL * WORD};
}

struct abi_place abi_place_next(struct abi_call *call, const struct abi_value *argument)
{
    struct abi_place place = {.registers = {NO_REGISTER, NO_REGISTER}};
    int words = (int)(ALIGN_UP(argument->size, WORD) / WORD);
    int integers = integer_words(argument);

    if (words > 2 || argument->widest_float > WORD ||
        call->integers + integers > (int)COUNT_OF(argument_registers) ||
        call->floats + words - integers > FLOAT_REGISTERS)
        return place_on_stack(call, argument->size, argument->widest_scalar);
    for (int i = 0; i < words; i++) {
        if (argument->word_has_integer[i])
            place.registers[i] = argument_registers[call->integers++];
        else
            call->floats++;
    }
    return place;
}

int abi_register_named(const char *name)
{
    char word[16];

    snprintf(word, sizeof(word), " %s ", name);
    for (size_t i = 0; i < COUNT_OF(registers); i++) {
        if (strstr(registers[i].aliases, word))
            return (int)i;
    }
    return NO_REGISTER;
}

#elif defined(__aarch64__)

static const char *const register_names[] = {
    "x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",  "x10",
    "x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",
    "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp",  "pc",
};

static const int argument_registers[] = {0, 1, 2, 3, 4, 5, 6, 7};
static const int syscall_registers[] = {0, 1, 2, 3, 4, 5};
static const int go_registers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

const char *abi_register_name(int number)
{
    return register_names[number];
}

int abi_register_offset(int number)
{
    return number * WORD;
}

struct abi_call abi_call_returning(const struct abi_value *result)
{
    (void)result; /* the address for a large one has a register of its own */
    return (struct abi_call){0};
}

struct abi_place abi_place_next(struct abi_call *call, const struct abi_value *argument)
{
    struct abi_place place = {.registers = {NO_REGISTER, NO_REGISTER}};
    size_t floats = argument->widest_float ? argument->size / argument->widest_float : 0;

    if (!integer_words(argument) && floats && floats <= 4) {
        call->floats += (int)floats;
        if (call->floats > FLOAT_REGISTERS)
            return place_on_stack(call, argument->size, argument->widest_scalar);
        return place;
    }

    bool by_reference = argument->size > 2UL * WORD;
    size_t size = by_reference ? WORD : ALIGN_UP(argument->size, WORD);
    size_t alignment = by_reference ? WORD : argument->widest_scalar;
    int first = alignment > WORD ? ALIGN_UP(call->integers, 2) : call->integers;

    call->integers = first + (int)(size / WORD);
    if (call->integers > (int)COUNT_OF(argument_registers)) {
        place = place_on_stack(call, size, alignment);
    } else {
        for (int i = first; i < call->integers; i++)
            place.registers[i - first] = argument_registers[i];
    }
    place.by_reference = by_reference;
    return place;
}

int abi_register_named(const char *name)
{
    name = strcmp(name, "fp") == 0 ? "x29" : strcmp(name, "lr") == 0 ? "x30" : name;
    for (size_t i = 0; i < COUNT_OF(register_names); i++) {
        const char *known = register_names[i];

        if (strcmp(name, known) == 0 ||
            (*name == 'w' && *known == 'x' && !strcmp(name + 1, known + 1)))
            return (int)i;
    }
    return NO_REGISTER;
}

#endif

int abi_argument_register(int index)
{
    return argument_registers[index];
}

int abi_go_register(int index)
{
    return index < (int)COUNT_OF(go_registers) ? go_registers[index] : NO_REGISTER;
}

int abi_syscall_register(int index)
{
    return syscall_registers[index];
}

bool abi_is_argument_register(int number)
{
    for (size_t i = 0; i < COUNT_OF(argument_registers); i++) {
        if (argument_registers[i] == number)
            return true;
    }
    return false;
}
