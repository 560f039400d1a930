#include "base/own_code.h"

volatile sig_atomic_t own_code_depth;
volatile unsigned own_code_calls;
atomic_int one_off_work_depth;
