/* Records that name the BPF programs which were loaded before the recording. */
#pragma once

#include "stream/encode.h"

/* Encodes nothing for a user who may not list programs. */
void existing_encode_bpf(const struct encoder *encoder);
