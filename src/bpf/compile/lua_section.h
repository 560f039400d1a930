/* The Lua that HOOKPERF_LUA() has put into an object file. */
#pragma once

#include "base/buffer.h"

/*
 * Joins the pieces into `source`, each at its line in the C file, whose name `file` gets. Both
 * are left as they are if there is no Lua, or if the image is no ELF file.
 */
int lua_section_read(void *image, size_t size, struct buffer *source, char **file);
