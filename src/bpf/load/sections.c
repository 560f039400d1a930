#include "bpf/load/sections.h"

#include "base/error.h"
#include "base/text.h"

static const struct form {
    const char *name;
    enum bpf_prog_type type;
    const char *prefix; /* of the event, for what follows the slash */
} forms[] = {
    {"tracepoint", BPF_PROG_TYPE_TRACEPOINT, ""},
    {"tp", BPF_PROG_TYPE_TRACEPOINT, ""},
    {"kprobe", BPF_PROG_TYPE_KPROBE, "kprobe:"},
    {"kretprobe", BPF_PROG_TYPE_KPROBE, "kretprobe:"},
    {"ksyscall", BPF_PROG_TYPE_KPROBE, "kprobe:sys_"},
    {"kretsyscall", BPF_PROG_TYPE_KPROBE, "kretprobe:sys_"},
    {"uprobe", BPF_PROG_TYPE_KPROBE, "uprobe:"},
    {"uretprobe", BPF_PROG_TYPE_KPROBE, "uretprobe:"},
    {"perf_event", BPF_PROG_TYPE_PERF_EVENT, ""},
};

void sections_claim(libbpf_prog_prepare_load_fn_t prepare)
{
    LIBBPF_OPTS(libbpf_prog_handler_opts, handler, .prog_prepare_load_fn = prepare);
    static bool claimed;

    if (claimed)
        return;
    claimed = true;
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        AUTO_FREE char *pattern = xformat("%s+", forms[i].name);

        libbpf_register_prog_handler(pattern, forms[i].type, 0, &handler);
    }
    libbpf_register_prog_handler(NULL, BPF_PROG_TYPE_UNSPEC, 0, &handler);
}

static const struct form *find_form(const char *section)
{
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (starts_with(section, forms[i].name) && strchr("/", section[strlen(forms[i].name)]))
            return &forms[i];
    }
    return NULL;
}

bool section_is_claimed(const struct bpf_program *program)
{
    return bpf_program__type(program) == BPF_PROG_TYPE_UNSPEC ||
           find_form(bpf_program__section_name(program));
}

/* The form that "uprobe.s" and the like vary; else NULL. */
static const struct form *find_varied_form(const char *section)
{
    if (starts_with(section, "uprobe."))
        return find_form("uprobe");
    return starts_with(section, "uretprobe.") ? find_form("uretprobe") : NULL;
}

bool section_is_user_probe(const struct bpf_program *program)
{
    return find_varied_form(bpf_program__section_name(program));
}

int section_adapt_user_probe(struct bpf_program *program)
{
    if (starts_with(bpf_program__section_name(program), "uprobe.session"))
        return fail("a session sets the kernel's trampoline, which can end the program; use one "
                    "\"uprobe\" section and one \"uretprobe\"");
    /* That of "uprobe.multi" would keep it from a perf event. */
    return bpf_program__set_expected_attach_type(program, 0);
}

/* [exec=BINARY;]func=FUNCTION[%return] [ARGUMENT]... */
static char *function_event(const char *section)
{
    AUTO_FREE char *copy = xstrdup(section);
    char *rest = copy;
    const char *binary = starts_with(rest, "exec=") ? strsep(&rest, ";") + strlen("exec=") : NULL;

    rest = rest ? rest + strspn(rest, " \t\n") : NULL;
    if (!rest || !starts_with(rest, "func="))
        return xstrdup("");

    char *function = rest + strlen("func=");
    char *mark = strstr(function, "%return");
    if (mark)
        *mark = '\0';
    return xformat("%s%sprobe:%s%s%s%s", binary ? "u" : "k", mark ? "ret" : "", binary ?: "",
                   binary ? ":" : "", function, mark ? mark + strlen("%return") : "");
}

char *section_event(const char *section)
{
    const struct form *form = find_form(section) ?: find_varied_form(section);

    if (starts_with(section, "exec=") || starts_with(section, "func="))
        return function_event(section);
    if (!form)
        return xstrdup(section);

    const char *slash = strchr(section, '/');
    if (!slash || !slash[1])
        return xstrdup("");

    char *event = xformat("%s%s", form->prefix, slash + 1);
    if (form->type == BPF_PROG_TYPE_TRACEPOINT && strchr(event, '/'))
        *strchr(event, '/') = ':';
    return event;
}

bool section_names_event(const struct bpf_program *program)
{
    const char *section = bpf_program__section_name(program);
    AUTO_FREE char *event = section_event(section);

    return section_is_claimed(program) ? *event != '\0' : strchr(section, '/') != NULL;
}
