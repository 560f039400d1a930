#include "events/pmu.h"

#include <string.h>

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

int pmu_resolve(const char *pmu, struct perf_event_attr *attr, int_list *cpus)
{
    AUTO_FREE char *type = file_read_text(PMU_DIRECTORY "/%s/type", pmu);

    if (!type) {
        AUTO_FREE char *problem = xformat("there is no event or PMU '%s'; the PMUs here are", pmu);

        return fail_listing(directory_list(PMU_DIRECTORY), problem);
    }
    attr->type = strtoul(type, NULL, 10);

    /* An uncore PMU has the first file; one kind of core in a hybrid processor has the second. */
    AUTO_FREE char *mask = file_read_text(PMU_DIRECTORY "/%s/cpumask", pmu)
                               ?: file_read_text(PMU_DIRECTORY "/%s/cpus", pmu);
    return mask && *mask ? parse_ranges(mask, cpus) : 0;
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

    AUTO_FREE char *problem =
        xformat("PMU '%s' has no term or event '%s'; its terms are", pmu, term);
    return fail_listing(directory_list(PMU_DIRECTORY "/%s/format", pmu), problem);
}

int pmu_apply_term(const char *pmu, const char *term, const char *value,
                   struct perf_event_attr *attr)
{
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

char *pmu_with_event(const char *name)
{
    AUTO_STRINGS string_list pmus = directory_list(PMU_DIRECTORY);
    char *found = NULL;

    array_each (pmu, &pmus) {
        AUTO_FREE char *terms = file_read_text(PMU_DIRECTORY "/%s/events/%s", *pmu, name);

        if (terms && !found)
            found = xstrdup(*pmu);
    }
    return found;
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
