/*
 * The sections that name a perf event. hookperf takes these over from libbpf, because only the
 * handler of a section may change a program's instructions once they are relocated.
 */
#pragma once

#include <bpf/libbpf.h>

/* Call before opening an object. `prepare` will also see the sections that nobody knows. */
void sections_claim(libbpf_prog_prepare_load_fn_t prepare);

/* Ask before the program's type is changed. */
bool section_is_claimed(const struct bpf_program *program);

/*
 * One of libbpf's other sections for a function of a program, such as "uretprobe.s". libbpf would
 * attach it with no regard to safety, so it is adapted to be attached like the rest.
 */
bool section_is_user_probe(const struct bpf_program *program);
int section_adapt_user_probe(struct bpf_program *program);

/* False for a bare SEC("tp") or SEC("raw_tp"). */
bool section_names_event(const struct bpf_program *program);

/* The event of either kind of section, as -e would name it. Empty for a bare SEC("kprobe"). */
char *section_event(const char *section);
