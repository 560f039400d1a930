#include "probe/definition.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "base/system.h"
#include "base/text.h"

/* The fields that follow the probe's own. Those from SITE on are taken out of each sample. */
#define RETURN_ADDRESS "__probe_return" /* the kernel keeps the usual name for itself */
#define CALL "__probe_call"
#define SITE "__site"
#define CALLER "__caller"
#define GOROUTINE "__goroutine"
#define STACK_TOP "__stack_top"
#define HEAD "__head%zu"

/* In SITE, above the site's index: the hit only serves to make sense of others. */
#define NO_EVENT (1LL << 32)

char *definition_filter(const char *filter)
{
    return xformat(SITE " >= %lld || (%s)", NO_EVENT, filter);
}

static bool is_in_reach(const struct probe *probe, size_t field)
{
    array_each (site, &probe->sites) {
        if (site->fetches.items[field].place.scale)
            return false;
    }
    return true;
}

int definition_check(const struct probe *probe)
{
    const fetch_list *fetches = &probe->sites.items[0].fetches;

    for (size_t i = 0; i < fetches->count; i++) {
        if (is_in_reach(probe, i))
            continue;
        fail("its address is the sum of two registers, which a recorded event cannot fetch; read "
             "it in a kernel hook (hp.kernel) or a BPF program");
        if (i < probe->spec.arguments.count)
            return fail_within("%s", probe->spec.arguments.items[i]);
        log_notice("%s has no field %s: %s", probe->spec.name, fetches->items[i].name,
                   failure_message());
    }
    return 0;
}

static void append_place(struct buffer *line, const char *name, const struct place *place)
{
    buffer_printf(line, " %s=", name);
    for (int i = place->loads - 1; i >= 0; i--)
        buffer_printf(line, "%+" PRId64 "(", place->offsets[i]);
    if (place->base == BASE_CONSTANT)
        buffer_printf(line, "\\%" PRId64, place->constant);
    else
        buffer_printf(line, "%%%s", abi_register_name(place->base));
    for (int i = 0; i < place->loads; i++)
        buffer_printf(line, ")");
}

static void append_fetch(struct buffer *line, const struct fetch *fetch)
{
    const char *letter = fetch->kind != FETCH_NUMBER ? "x" : fetch->is_signed ? "s" : "u";

    append_place(line, fetch->name, &fetch->place);
    if (fetch->kind == FETCH_STRING)
        buffer_printf(line, ":string");
    else if (fetch->size == NINE_BYTES)
        buffer_printf(line, ":u8[%u]", fetch->size);
    else if (fetch->bits)
        buffer_printf(line, ":b%u@%u/%u", fetch->bits, fetch->shift, fetch->size * 8);
    else
        buffer_printf(line, ":%s%u", letter, fetch->size * 8);
}

/* All sites have the same fields, so one that has no such value gives `otherwise`. */
static void append_word(struct buffer *line, const char *name, const struct place *place,
                        int64_t otherwise)
{
    append_place(line, name, place ?: &(struct place){BASE_CONSTANT, .constant = otherwise});
    buffer_printf(line, ":x64");
}

/*
 * Before 6.12, Linux may write past its buffer of one page when a sample's strings almost fill it.
 * More fields would bring that about with shorter strings.
 */
static bool can_fetch_heads(void)
{
    return system_is_at_least("6.12");
}

static unsigned most_pointers(const struct probe *probe, size_t field)
{
    int most = 0;

    array_each (site, &probe->sites)
        most = MAX(most, site->fetches.items[field].place.loads - 1);
    return most;
}

/* Zero unless it is an array at every site that has it. */
static unsigned longest_string(const struct probe *probe, size_t field)
{
    unsigned longest = 0;

    array_each (site, &probe->sites) {
        const struct fetch *fetch = &site->fetches.items[field];

        if (!fetch->longest && !fetch->is_absent)
            return 0;
        longest = MAX(longest, fetch->longest);
    }
    return longest;
}

/* The kernel gives nothing of a string that is longer than a page, so its start is fetched too. */
static void append_head(struct buffer *line, const struct probe *probe,
                        const struct probe_site *site, size_t field)
{
    const struct place *place = &site->fetches.items[field].place;
    char name[48];

    snprintf(name, sizeof(name), HEAD, field);
    append_place(line, name, place);
    buffer_printf(line, ":x64[%zu]", STRING_HEAD_SIZE / sizeof(uint64_t));
    for (unsigned i = 0; i < most_pointers(probe, field); i++) {
        struct place pointer = *place;

        pointer.loads = (int)i + 1;
        snprintf(name, sizeof(name), HEAD "_%u", field, i);
        append_word(line, name, pointer.loads < place->loads ? &pointer : NULL, 1);
    }
}

/* tracefs cannot add a constant to a register. */
static unsigned role_of(const struct probe_site *site)
{
    array_each (fetch, &site->fetches) {
        if (site->is_inlined &&
            (fetch->is_absent || (fetch->place.base != BASE_CONSTANT && fetch->place.constant)))
            return SITE_UNREADABLE;
    }
    return site->role;
}

static bool has_calls(const struct probe *probe)
{
    array_each (site, &probe->sites) {
        if (site->has_call)
            return true;
    }
    return false;
}

static void append_own_fetches(struct buffer *line, const struct probe *probe,
                               const struct probe_site *site)
{
    const struct place return_address = ABI_RETURN_ADDRESS;
    const struct call_key *key = &site->call;
    bool has_call = has_calls(probe);

    if (probe->spec.at_return && !probe->sites.items[0].uses_trampoline)
        append_word(line, RETURN_ADDRESS, &return_address, 0);
    if (has_call)
        append_word(line, CALL, site->has_call ? &key->stack_pointer : NULL, 0);
    append_word(line, SITE, NULL,
                (int64_t)(probe->first_site + (site - probe->sites.items)) |
                    (role_of(site) & (SITE_OWN | SITE_SHARED_RETURN) ? 0 : NO_EVENT));
    if (has_call && !probe->spec.at_return)
        append_word(line, CALLER, site->has_call ? &return_address : NULL, 0);
    if (has_call && probe->is_in_go) {
        append_word(line, GOROUTINE, key->has_goroutine ? &key->goroutine : NULL, 0);
        append_word(line, STACK_TOP, key->has_goroutine ? &key->stack_top : NULL, 0);
    }
    for (size_t i = 0; i < site->fetches.count; i++) {
        if (site->fetches.items[i].kind == FETCH_STRING && is_in_reach(probe, i) &&
            can_fetch_heads())
            append_head(line, probe, site, i);
    }
}

void definition_append_fetches(struct buffer *line, const struct probe *probe,
                               const struct probe_site *site)
{
    for (size_t i = 0; i < site->fetches.count; i++) {
        if (is_in_reach(probe, i))
            append_fetch(line, &site->fetches.items[i]);
    }
    if (probe->spec.kind != PROBE_KERNEL)
        append_own_fetches(line, probe, site);
}

static unsigned offset_of(const struct tracepoint *tracepoint, const char *name)
{
    array_each (field, &tracepoint->fields) {
        if (strcmp(field->name, name) == 0)
            return field->offset;
    }
    return 0;
}

static bool precedes_trampoline(const struct probe *probe, const struct probe_site *site)
{
    array_each (other, &probe->sites) {
        if (probe_sites_coincide(other, site) && other->uses_trampoline && !site->uses_trampoline)
            return true;
    }
    return false;
}

static struct probe_layout *layout_of(const struct probe *probe, const struct tracepoint *defined)
{
    struct probe_layout *layout = xzalloc(sizeof(*layout));
    const struct probe_site *first = probe->sites.items;
    const char *address = first->uses_trampoline ? "__probe_func" : "__probe_ip";

    *layout = (struct probe_layout){
        .shown_size = offset_of(defined, SITE),
        .function = probe->spec.at_return ? offset_of(defined, address) : 0,
        .site = offset_of(defined, SITE),
        .call = offset_of(defined, CALL),
        .goroutine = offset_of(defined, GOROUTINE),
        .stack_top = offset_of(defined, STACK_TOP),
        .caller = offset_of(defined, probe->spec.at_return ? RETURN_ADDRESS : CALLER),
        .pairs_hits = probe_pairs_hits(probe),
    };
    array_each (site, &probe->sites) {
        array_push(&layout->sites,
                   (struct site_layout){role_of(site), site->into_function,
                                        .stack_offset = site->call.stack_offset,
                                        .uses_trampoline = site->uses_trampoline,
                                        .precedes_trampoline = precedes_trampoline(probe, site)});
    }
    for (size_t i = 0; i < first->fetches.count; i++) {
        AUTO_FREE char *name = xformat(HEAD, i);
        unsigned field = offset_of(defined, first->fetches.items[i].name);
        unsigned head = offset_of(defined, name);

        if (field && first->fetches.items[i].kind == FETCH_STRING)
            array_push(&layout->strings,
                       (struct string_layout){field, head, head ? most_pointers(probe, i) : 0,
                                              longest_string(probe, i)});
    }
    return layout;
}

/* Replaces the first `old` after `landmark`, if there is one. */
static void replace_after(char **text, const char *landmark, const char *old, const char *new)
{
    const char *start = strstr(*text, landmark);
    const char *at = start ? strstr(start, old) : NULL;

    if (!at)
        return;

    char *changed = xformat("%.*s%s%s", (int)(at - *text), *text, new, at + strlen(old));
    free(*text);
    *text = changed;
}

/* Removes what lies from the first `start` up to the next `end`. */
static void cut(char *text, const char *start, const char *end)
{
    char *from = strstr(text, start), *to = from ? strstr(from, end) : NULL;

    if (to)
        memmove(from, to, strlen(to) + 1);
}

/* Wherever a return was trapped, its format reads as that of the kernel's own return probes. */
static void hide_own_fields(char **format, const struct probe *probe)
{
    const struct probe_site *site = probe->sites.items;
    bool is_at_instruction = probe->spec.at_return && !site->uses_trampoline;
    const char *first = is_at_instruction ? RETURN_ADDRESS : has_calls(probe) ? CALL : SITE;
    AUTO_FREE char *label = xformat(" %s=", first);
    AUTO_FREE char *value = xformat(", REC->%s,", first);

    /* The last value is followed by a comma only if it is not SITE. */
    replace_after(format, "print fmt:", "\n", ",\n");
    cut(*format, "\tfield:u64 " SITE ";", "\nprint fmt:");
    cut(*format, label, "\"");
    cut(*format, value, "\n");
    if (!is_at_instruction)
        return;
    replace_after(format, "format:", " __probe_ip;", " __probe_func;");
    replace_after(format, "format:", " " RETURN_ADDRESS ";", " __probe_ret_ip;");
    replace_after(format, "print fmt:", "(%lx)", "(%lx <- %lx)");
    replace_after(format, "print fmt:", "REC->__probe_ip",
                  "REC->__probe_func, REC->__probe_ret_ip");
}

/* perf prints whatever is narrower than an int without its sign, so the format restores it. */
static void print_with_sign(char **format, const char *name, unsigned bits)
{
    AUTO_FREE char *label = xformat(" %s=%%", name);
    AUTO_FREE char *value = xformat(", REC->%s,", name);
    AUTO_FREE char *extended = xformat(", (REC->%s & 0x%llx) ? REC->%s - 0x%llx : REC->%s,", name,
                                       1ULL << (bits - 1), name, 2ULL << (bits - 1), name);
    const char *old = strstr(*format, label);

    if (!old)
        return;

    AUTO_FREE char *conversion = xstrndup(old, 1 + strcspn(old + 1, " \""));
    AUTO_FREE char *signed_conversion = xformat("%slld", label);
    replace_after(format, "print fmt:", conversion, signed_conversion);
    replace_after(format, "print fmt:", value, extended);
}

/* The kernel knows no floating-point numbers, and its bit-fields are all unsigned. */
static void declare_type(char **format, const struct fetch *fetch)
{
    AUTO_FREE char *old = xformat("field:u%u %s;", fetch->size * 8, fetch->name);
    AUTO_FREE char *new =
        fetch->kind == FETCH_FLOAT
            ? xformat("field:%s %s;", fetch->size == sizeof(float) ? "float" : "double",
                      fetch->name)
            : xformat("field:s%u %s;", fetch->bits, fetch->name);

    replace_after(format, "format:", old, new);
}

/* The kernel's bit-fields end at 8 bytes, so it stores these whole, for the reader to cut. */
static void declare_nine_bytes(char **format, const struct fetch *fetch)
{
    AUTO_FREE char *old = xformat("field:u8 %s[", fetch->name);
    AUTO_FREE char *new = xformat("field:%c%u_from_%u %s[", fetch->is_signed ? 's' : 'u',
                                  fetch->bits, fetch->shift, fetch->name);

    replace_after(format, "format:", old, new);
}

struct tracepoint *definition_describe(const struct probe *probe, const struct tracepoint *defined)
{
    AUTO_FREE char *format = xstrdup(defined->format);
    AUTO_FREE char *ending = tracepoint_spelling_argument(probe->text);
    bool is_in_program = probe->spec.kind != PROBE_KERNEL;

    if (is_in_program)
        hide_own_fields(&format, probe);
    replace_after(&format, "print fmt:", "\n", ending);
    array_each (fetch, &probe->sites.items[0].fetches) {
        if (fetch->size == NINE_BYTES) {
            declare_nine_bytes(&format, fetch);
            continue;
        }
        if (fetch->is_signed && (fetch->bits || fetch->size < sizeof(int)))
            print_with_sign(&format, fetch->name, fetch->bits ?: fetch->size * 8);
        if ((fetch->is_signed && fetch->bits) || fetch->kind == FETCH_FLOAT)
            declare_type(&format, fetch);
    }

    struct tracepoint *tracepoint = tracepoint_parse(defined->system, format);
    if (is_in_program)
        tracepoint->probe = layout_of(probe, defined);
    return tracepoint;
}
