#include "base/own_code.h"

volatile sig_atomic_t own_code_depth;
