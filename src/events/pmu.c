#include "events/pmu.h"

#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"

#define PMU_DIRECTORY "/sys/bus/event_source/devices"

static int fail_listing(string_list names, const char *problem)
{
    AUTO_BUFFER struct buffer list = {0};

    array_each (name, &names)
        buffer_printf(&list, "%s%s", list.size ? ", " : "", *name);
    string_list_free(&names);
    return fail("%s: %s", problem, list.size ? list.bytes : "none");
}

static bool has_file(const char *pmu, const char *directory, const char *name)
{
    AUTO_FREE char *path = xformat(PMU_DIRECTORY "/%s/%s%s", pmu, directory, name);

    return file_allows(path, F_OK);
}

static bool is_core(const char *pmu)
{
    return strcmp(pmu, "cpu") == 0 || has_file(pmu, "", "cpus");
}

static string_list list_cores(void)
{
    AUTO_STRINGS string_list pmus = directory_list(PMU_DIRECTORY);
    string_list cores = {0};

    array_each (pmu, &pmus) {
        if (is_core(*pmu))
            array_push(&cores, xstrdup(*pmu));
    }
    return cores;
}

static __u64 *config_word(struct perf_event_attr *attr, const char *name)
{
    if (strcmp(name, "config") == 0)
        return &attr->config;
    if (strcmp(name, "config1") == 0)
        return &attr->config1;
    return strcmp(name, "config2") == 0 ? &attr->config2 : NULL;
}

/* `format` is like "config:0-7,32-35": the value's bits go to those places, lowest first. */
static int scatter(char *format, const char *term, uint64_t value, struct perf_event_attr *attr)
{
    __u64 *word = config_word(attr, strsep(&format, ":"));
    AUTO_ARRAY int_list bits = {0};
    bool understood = word && format && parse_ranges(format, &bits) == 0;
    size_t width = bits.count;

    for (size_t i = 0; understood && i < width; i++, value >>= 1) {
        unsigned bit = bits.items[i] & 63;

        *word = (*word & ~(1ULL << bit)) | (value & 1) << bit;
    }
    if (!understood)
        return fail("the kernel's format of term '%s' is not supported", term);
    return value ? fail("the value of '%s' does not fit its %zu bits", term, width) : 0;
}

/* For a name that sysfs lacks, as in cpu/r1a8/ and cpu_core/cycles/. */
static bool apply_generic_name(const char *pmu, const char *name, struct perf_event_attr *attr)
{
    struct perf_event_attr generic;

    if (!event_name_resolve(name, &generic) || generic.type == PERF_TYPE_SOFTWARE ||
        (generic.type != PERF_TYPE_RAW && !is_core(pmu)))
        return false;
    attr->config = generic.config;
    if (generic.type == PERF_TYPE_RAW)
        return true;

    AUTO_STRINGS string_list cores = list_cores();
    if (cores.count > 1)
        attr->config |= (uint64_t)attr->type << PERF_PMU_TYPE_SHIFT;
    attr->type = generic.type;
    return true;
}

static int apply_format_term(const char *pmu, const char *term, const char *value,
                             struct perf_event_attr *attr)
{
    uint64_t number = 1;

    if (value && parse_unsigned(value, &number))
        return fail_within("term '%s'", term);

    __u64 *word = config_word(attr, term);
    if (word) {
        *word = number;
        return 0;
    }

    AUTO_FREE char *format = file_read_text(PMU_DIRECTORY "/%s/format/%s", pmu, term);
    if (format)
        return scatter(format, term, number, attr);
    if (!value && apply_generic_name(pmu, term, attr))
        return 0;

    AUTO_FREE char *problem =
        xformat("PMU '%s' has no term or event '%s'; its terms are", pmu, term);
    return fail_listing(directory_list(PMU_DIRECTORY "/%s/format", pmu), problem);
}

/* A format term such as "umask=1", or one of the PMU's named events. */
static int apply_term(const char *pmu, const char *text, struct perf_event_attr *attr)
{
    AUTO_FREE char *term = xstrdup(text);
    char *value = term;

    strsep(&value, "=");

    AUTO_FREE char *terms = value ? NULL : file_read_text(PMU_DIRECTORY "/%s/events/%s", pmu, term);

    if (!terms)
        return apply_format_term(pmu, term, value, attr);
    for (char *rest = terms, *setting; (setting = strsep(&rest, ","));) {
        const char *name = strsep(&setting, "=");

        /* "?" marks a value that the user's own terms supply. */
        if (!(setting && *setting == '?') && apply_format_term(pmu, name, setting, attr))
            return -1;
    }
    return 0;
}

/* `event` may be NULL. */
static int encode(const char *pmu, const char *event, const string_list *terms, encodings *list)
{
    AUTO_FREE char *type = file_read_text(PMU_DIRECTORY "/%s/type", pmu);
    /* An uncore PMU has the first file; one kind of core has the second. */
    AUTO_FREE char *mask = file_read_text(PMU_DIRECTORY "/%s/cpumask", pmu)
                               ?: file_read_text(PMU_DIRECTORY "/%s/cpus", pmu);

    if (!type)
        return fail("cannot read the type of PMU '%s'", pmu);
    array_push(list,
               (struct encoding){.attr.type = strtoul(type, NULL, 10), .is_core = is_core(pmu)});

    struct encoding *encoding = &list->items[list->count - 1];
    int result = mask && *mask ? parse_ranges(mask, &encoding->cpus) : 0;

    if (event)
        result = result ?: apply_term(pmu, event, &encoding->attr);
    array_each (term, terms)
        result = result ?: apply_term(pmu, *term, &encoding->attr);
    return result;
}

int pmu_encode_event(const char *name, const string_list *terms, encodings *list)
{
    AUTO_STRINGS string_list cores = list_cores();
    struct encoding generic = {.is_core = true};
    bool is_generic = event_name_resolve(name, &generic.attr);
    size_t before = list->count;

    if (is_generic && cores.count < 2) {
        array_push(list, generic);
        return 0;
    }
    array_each (pmu, &cores) {
        if ((is_generic || has_file(*pmu, "events/", name)) && encode(*pmu, name, terms, list))
            return -1;
    }

    AUTO_STRINGS string_list pmus = directory_list(PMU_DIRECTORY);
    array_each (pmu, &pmus) {
        if (list->count == before && has_file(*pmu, "events/", name))
            return encode(*pmu, name, terms, list);
    }
    return 0;
}

static bool is_numbered(const char *pmu, const char *stem)
{
    uint64_t number;

    return starts_with(pmu, stem) && pmu[strlen(stem)] == '_' &&
           parse_unsigned(pmu + strlen(stem) + 1, &number) == 0;
}

int pmu_encode_terms(const char *pmu, const string_list *terms, encodings *list)
{
    if (has_file(pmu, "", "type"))
        return encode(pmu, NULL, terms, list);

    AUTO_STRINGS string_list pmus = directory_list(PMU_DIRECTORY);
    size_t before = list->count;

    array_each (numbered, &pmus) {
        if (is_numbered(*numbered, pmu) && encode(*numbered, NULL, terms, list))
            return -1;
    }
    if (list->count > before)
        return 0;

    AUTO_FREE char *problem = xformat("there is no event or PMU '%s'; the PMUs here are", pmu);
    return fail_listing(directory_list(PMU_DIRECTORY), problem);
}

void encodings_free(encodings *list)
{
    array_each (encoding, list)
        array_free(&encoding->cpus);
    array_free(list);
}

void encoding_apply(const struct perf_event_attr *encoding, struct perf_event_attr *attr)
{
    attr->type = encoding->type;
    attr->config = encoding->config;
    attr->config1 = encoding->config1;
    attr->config2 = encoding->config2;
    attr->precise_ip = encoding->precise_ip;
    attr->exclude_guest = encoding->exclude_guest;
}

void pmu_events_each(event_name_visitor *visit, void *context)
{
    AUTO_STRINGS string_list pmus = directory_list(PMU_DIRECTORY);

    array_each (pmu, &pmus) {
        AUTO_STRINGS string_list events = directory_list(PMU_DIRECTORY "/%s/events", *pmu);

        array_each (event, &events) {
            AUTO_FREE char *name = xformat("%s/%s/", *pmu, *event);

            /* Files such as "energy.unit" describe an event. */
            if (!strchr(*event, '.'))
                visit(name, "pmu", context);
        }
    }
}
