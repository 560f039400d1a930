/* Loaders for huge pages copy code into memory without a file, and put that where the code was. */
#pragma once

#include "stream/mappings.h"

/* As space_map(), but where the new mapping is such a copy, the file's stays. */
void space_map_keeping_text(struct space *space, struct mapping mapping);
