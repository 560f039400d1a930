/* Where a jump through the tables of the dynamic linker leads. */
#pragma once

#include "probe/binary.h"

bool linkage_is_stub(const struct binary *binary, uint64_t address);

/* These give a function of the same binary, or zero if it is elsewhere or not known. */
uint64_t linkage_follow_stub(const struct binary *binary, uint64_t address);
uint64_t linkage_follow_slot(const struct binary *binary, uint64_t slot);
