/* C++ and Rust names, as people write them. The results are to be freed. */
#pragma once

/* Without parameters or hashes, as in perf. NULL if the name is not mangled. */
char *demangle_name(const char *mangled);
/* With the parameters, which tell overloads apart. NULL unless it is the name of a C++ function. */
char *demangle_signature(const char *mangled);
