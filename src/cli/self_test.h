/* Shows, on this machine and with this LuaJIT, that each kind of fault is contained. */
#pragma once

#include "base/ctypes.h"

/* Prints a row for each kind. False if one of them was not contained. */
bool self_test_run(void);
