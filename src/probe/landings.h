/* Where a binary's code jumps to. Assembly may enter another function after its first instruction.
 */
#pragma once

#include "probe/body.h"

/* False only if no direct jump or call of the binary leads into that part of the body. */
bool landings_may_be_in(const struct body *body, struct address_range range);
