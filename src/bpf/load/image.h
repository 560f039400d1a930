/* What libbpf does not tell about an object file, read with libelf. */
#pragma once

#include "base/memory.h"

struct image_facts {
    bool asks_for_target; /* it calls hp_is_target(), and does not merely include the header */
    string_list tail_call_targets; /* the programs in its program arrays; the caller frees it */
};

/* Refuses what is not a BPF object, or is one that libbpf no longer takes. */
int image_inspect(void *image, size_t size, struct image_facts *facts);
