/* The cause of a flaw in a profile, and a remedy that is not in use already. */
#pragma once

#include "run/naming.h"

void advise_on_partial(const struct naming *naming, const struct flaw *flaw, struct buffer *line);
void advise_on_unnamed(const struct naming *naming, const struct flaw *flaw, struct buffer *line);
