#include "events/function_name.h"

#include <ctype.h>

#include "base/text.h"

#define OPENING "<([{"
#define CLOSING ">)]}"
#define ENDINGS " \t\n,}"

static bool is_in_word(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_';
}

/* The length of the first of `choices` that is there. `choices` has a newline after each. */
static size_t one_of(const char *at, const char *choices)
{
    for (size_t length; (length = strcspn(choices, "\n")); choices += length + 1) {
        if (strncmp(at, choices, length) == 0 &&
            !(is_in_word(at[length - 1]) && is_in_word(at[length])))
            return length;
    }
    return 0;
}

size_t function_name_operator(const char *name, const char *at)
{
    static const char signs[] = " new[]\n delete[]\n new\n delete\n co_await\n\"\" "
                                "\n()\n[]\n<=>\n->*\n<<=\n>>=\n->\n<<\n>>\n"
                                "<=\n>=\n==\n!=\n&&\n||\n++\n--\n+=\n-=\n*=\n/"
                                "=\n%=\n&=\n|=\n^=\n+\n-\n*\n/\n%\n&\n|\n^\n~\n"
                                "!\n=\n<\n>\n,\n";
    size_t length = strlen("operator");

    if (!starts_with(at, "operator") || (at > name && !strchr(":* ", at[-1])))
        return 0;

    size_t sign = one_of(at + length, signs);
    /* A conversion is always a member. Its type goes on as any other part of a name. */
    if (!sign)
        return at > name && at[length] == ' ' ? length + 1 : 0;
    length += sign;
    if (at[length - 1] == '/' &&
        is_in_word(at[length])) /* terms, after a C function of this name */
        return 0;
    return length + starts_with(at + length, " <"); /* as in "operator< <int>" */
}

/* Of a bracket and all up to its partner. Zero if there is none, as in the glob "vector<*". */
static size_t bracket_length(const char *name, const char *start)
{
    int depth = 0;

    for (const char *at = start; *at && (depth || at == start);) {
        size_t length = function_name_operator(name, at) ?: starts_with(at, "->") ? 2 : 1;

        if (length == 1)
            depth += !!strchr(OPENING, *at) - !!strchr(CLOSING, *at);
        at += length;
        if (!depth)
            return at - start;
    }
    return 0;
}

/* Go's packages have paths. After one comes a dot, whereas a term has an equals sign. */
static bool is_in_path(const char *slash)
{
    size_t directory = strcspn(slash + 1, ENDINGS "/=");

    return directory && slash[1 + directory] != '=' &&
           strcspn(slash, ".*") < strcspn(slash, ENDINGS "=");
}

/* Of the next part of the name. Zero at its end. */
static size_t part_length(const char *name, const char *at, bool after_operator)
{
    static const char phrases[] = "non-virtual thunk to \nvirtual thunk to \n"
                                  "covariant return thunk to \nTLS init function for \n"
                                  "TLS wrapper function for \ntransaction clone for \n"
                                  "type:.\ngo:\n";
    size_t length = function_name_operator(name, at) ?: at == name ? one_of(at, phrases) : 0;

    if (length || starts_with(at, "::"))
        return length ?: 2;
    if (starts_with(at, " {")) /* as in Go's "struct { ... }" */
        return 1;
    if (*at == ' ' && at > name && (at[-1] == ')' || after_operator))
        return one_of(at, " const\n volatile\n &&\n &\n char\n short\n int\n long\n double\n");
    if (!*at || strchr(ENDINGS ":+", *at))
        return 0;
    if (*at == '/')
        return is_in_path(at);
    return strchr(OPENING, *at) ? bracket_length(name, at) ?: 1 : 1;
}

size_t function_name_length(const char *text)
{
    const char *at = text;
    bool after_operator = false;

    for (size_t length; (length = part_length(text, at, after_operator)); at += length)
        after_operator |= function_name_operator(text, at) > 0;
    return at - text;
}
