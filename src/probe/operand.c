#include "probe/operand.h"

#include <ctype.h>
#include <stdio.h>

#include "base/text.h"

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.$"

/* Passes blanks, and then `word` if it is there. */
static bool take(const char **at, const char *word)
{
    *at += strspn(*at, " ");
    if (!starts_with(*at, word))
        return false;
    *at += strlen(word);
    return true;
}

static int take_register(const char **at)
{
    size_t length = strspn(*at += strspn(*at, " "), WORD_CHARACTERS);
    AUTO_FREE char *name = xstrndup(*at, length);
    int number = abi_register_named(name);

    *at += number == NO_REGISTER ? 0 : length;
    return number;
}

/* A number with its sign, or the one symbol. */
static bool take_term(const char **at, struct asm_operand *operand)
{
    bool is_negative = take(at, "-");
    size_t length = strspn(*at += strspn(*at, " +"), WORD_CHARACTERS);

    if (isdigit((unsigned char)**at)) {
        uint64_t number = strtoull(*at, NULL, 0);

        operand->number = (int64_t)(operand->number + (is_negative ? -number : number));
    } else if (!length || is_negative || *operand->symbol || length >= sizeof(operand->symbol)) {
        return false;
    } else {
        memcpy(operand->symbol, *at, length);
    }
    *at += length;
    return true;
}

/* -8, total+8, 8+total or nothing. */
static bool take_sum(const char **at, struct asm_operand *operand)
{
    while (strspn(*at += strspn(*at, " "), WORD_CHARACTERS "+-")) {
        if (!take_term(at, operand))
            return false;
    }
    return true;
}

#if defined(__x86_64__)

/* $5, $total, %edi, %ah, -8(%rbp), 8+total(%rip), total, table(,%rax,8) and 16(%rdi,%rax,4). */
static bool take_att_operand(const char **at, struct asm_operand *operand)
{
    if (take(at, "$"))
        return take_sum(at, operand);
    if (take(at, "%")) {
        operand->shift = strlen(*at) == 2 && (*at)[1] == 'h' ? 8 : 0;
        return (operand->base = take_register(at)) != NO_REGISTER;
    }
    operand->in_memory = true;
    if (!take_sum(at, operand))
        return false;
    if (!take(at, "("))
        return true;
    if (take(at, "%") && (operand->base = take_register(at)) == NO_REGISTER)
        return false;
    if (take(at, ",")) {
        if (!take(at, "%") || (operand->index = take_register(at)) == NO_REGISTER)
            return false;
        operand->scale = take(at, ",") ? (int)strtol(*at, (char **)at, 10) : 1;
    }
    return take(at, ")");
}

/* A register, perhaps with its scale, or a sum. */
static bool take_intel_term(const char **at, struct asm_operand *operand)
{
    char *after_scale;
    long scale = strtol(*at += strspn(*at, " +"), &after_scale, 10);

    if (*after_scale == '*')
        *at = after_scale + 1;

    int number = take_register(at);
    if (number == NO_REGISTER)
        return *after_scale != '*' && take_term(at, operand);
    if (*after_scale != '*')
        scale = take(at, "*") ? strtol(*at, (char **)at, 10) : 0;
    if (!scale && operand->base == NO_REGISTER) {
        operand->base = number;
        return true;
    }
    if (operand->scale)
        return false;
    operand->index = number;
    operand->scale = scale ? (int)scale : 1;
    return true;
}

/* 5, edi, OFFSET FLAT:total, DWORD PTR -8[rbp], dword ptr [rip + total] and [rdi+rax*4+16]. */
static bool take_intel_operand(const char **at, struct asm_operand *operand)
{
    const char *after_width = strcasestr(*at, " PTR ");
    bool is_address = take(at, "OFFSET FLAT:") || take(at, "offset ");

    operand->shift = strlen(*at) == 2 && (*at)[1] == 'h' ? 8 : 0;
    operand->in_memory = after_width || strchr(*at, '[');
    if (after_width)
        *at = after_width + strlen(" PTR ");
    while (**at) {
        if (!take(at, "[") && !take(at, "]") && !take_intel_term(at, operand))
            return false;
    }
    /* A symbol by itself is a variable in both syntaxes. */
    operand->in_memory |= *operand->symbol && !is_address;
    return true;
}

static bool take_operand(const char **at, struct asm_operand *operand)
{
    return strpbrk(*at, "%$") ? take_att_operand(at, operand) : take_intel_operand(at, operand);
}

#elif defined(__aarch64__)

/* 5, x0, xzr, [sp], [sp, 12], [x0, x1] and [x0, x1, lsl 3]. */
static bool take_operand(const char **at, struct asm_operand *operand)
{
    if (take(at, "xzr") || take(at, "wzr"))
        return true;
    operand->in_memory = take(at, "[");
    operand->base = take_register(at);
    if (!operand->in_memory)
        return operand->base != NO_REGISTER || (take(at, "#"), take_sum(at, operand));
    if (take(at, ",") && *(*at + strspn(*at, " ")) == 'x') {
        operand->index = take_register(at);
        operand->scale = operand->index != NO_REGISTER;
        if (take(at, ",") && take(at, "lsl") && (take(at, "#"), isdigit((unsigned char)**at)))
            operand->scale <<= *(*at)++ - '0';
    }
    take(at, "#");
    /* The register holds the symbol's page, so the symbol alone says where the value is. */
    if (take(at, ":lo12:"))
        operand->base = ABI_PC_REGISTER;
    return operand->base != NO_REGISTER && take_sum(at, operand) && take(at, "]");
}

#endif

bool operand_parse(const char *text, struct asm_operand *operand)
{
    *operand = (struct asm_operand){.base = NO_REGISTER};
    return *text && take_operand(&text, operand) && !*text &&
           (operand->base != ABI_PC_REGISTER || *operand->symbol);
}
