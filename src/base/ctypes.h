/* The integer types, for headers that are also fed to ffi.cdef, where they are built in. */
#pragma once

#ifndef HP_CDEF
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif
