#include "symbols/interleave.h"

#include "base/text.h"

/* The native frames that have not been passed yet, with their markers and positions. */
struct natives {
    struct symbolizer *symbolizer;
    const struct space *space;
    const struct dso *interpreter;
    struct chain chain; /* without the markers of its end */
    size_t next;
};

static bool is_native(uint64_t word)
{
    return word < FIRST_POSITION;
}

/* Where the next frame begins, after that at `at`. */
static size_t end_of(const struct natives *natives, size_t at)
{
    return at + 1 +
           (at + 1 < natives->chain.length && chain_is_position(natives->chain.words[at + 1]));
}

static struct location location_at(const struct natives *natives, size_t at)
{
    return location_of_frame(natives->space, natives->chain.words[at],
                             natives->chain.words[at - 1] != PERF_CONTEXT_USER);
}

/* Each of these gives the index after the frame that it has found, or zero. */
static size_t find_on_stack(const struct natives *natives, uint64_t address)
{
    size_t found = natives->next;

    for (size_t at = natives->next; at < natives->chain.length; at++) {
        uint64_t word = natives->chain.words[at];

        if (chain_is_position(word) && word - FIRST_POSITION > address)
            return found;
        found = chain_is_position(word) ? at + 1 : found;
    }
    return 0;
}

/* A compiler may move the rare paths of a function into a part with a suffix, such as ".cold". */
static bool is_part_of(const char *part, const char *function)
{
    return part && starts_with(part, function) && strchr(".", part[strlen(function)]);
}

static size_t find_function(const struct natives *natives, const struct location *function)
{
    const char *name = symbolizer_name(natives->symbolizer, function).symbol;

    for (size_t at = natives->next; name && at < natives->chain.length; at++) {
        if (!is_native(natives->chain.words[at]))
            continue;

        struct location location = location_at(natives, at);
        if (location.dso == function->dso &&
            is_part_of(symbolizer_name(natives->symbolizer, &location).symbol, name))
            return end_of(natives, at);
    }
    return 0;
}

static size_t find_interpreter(const struct natives *natives)
{
    size_t found = 0;

    for (size_t at = natives->next; at < natives->chain.length; at++) {
        if (!is_native(natives->chain.words[at]))
            continue;
        if (location_at(natives, at).dso == natives->interpreter)
            found = end_of(natives, at);
        else if (found)
            break;
    }
    return found;
}

static size_t place_group(const struct natives *natives, uint64_t address)
{
    struct location code = location_in(natives->space, address, false);
    size_t found = !address                           ? find_interpreter(natives)
                   : code.dso == natives->interpreter ? find_function(natives, &code)
                                                      : find_on_stack(natives, address);

    /* Its native frame has no name, or lies beyond where the unwinding has stopped. */
    return found
               ?: code.dso == natives->interpreter ? find_interpreter(natives) ?: natives->next
                                                   : natives->chain.length;
}

static void append_words(struct buffer *out, const loose_u64 *words, size_t count)
{
    buffer_append(out, words, count * sizeof(*words));
}

void interleave(struct symbolizer *symbolizer, const struct space *space,
                const struct dso *interpreter, struct chain walked, struct buffer *chain)
{
    struct chain whole = chain_in(chain), user = chain_user_part(whole);
    struct natives natives = {symbolizer, space, interpreter, whole, whole.length - user.length};
    struct buffer merged = {0};

    if (user.length <= chain_end_of(whole))
        return;
    natives.chain.length -= chain_end_of(whole);
    append_words(&merged, whole.words, natives.next);
    for (size_t first = 0, end; first < walked.length; first = end + 1) {
        for (end = first; end < walked.length && !chain_is_position(walked.words[end]);)
            end++;

        size_t place =
            place_group(&natives, end < walked.length ? walked.words[end] - FIRST_POSITION : 0);

        /* The sample's own address stays first. */
        place = MAX(place, end_of(&natives, whole.length - user.length));
        append_words(&merged, whole.words + natives.next, place - natives.next);
        append_words(&merged, walked.words + first, end - first);
        natives.next = place;
    }
    append_words(&merged, whole.words + natives.next, whole.length - natives.next);
    buffer_free(chain);
    *chain = merged;
}

void interleave_finish(struct buffer *chain)
{
    loose_u64 *words = (loose_u64 *)chain->bytes;
    size_t kept = 0;

    for (size_t i = 0; i < chain->size / sizeof(*words); i++) {
        if (!chain_is_position(words[i]))
            words[kept++] = words[i];
    }
    buffer_truncate(chain, kept * sizeof(*words));
}
