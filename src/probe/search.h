/* Finds the file that a probe names. */
#pragma once

/*
 * A name with a slash is a path. "libc" and "libc.so.6" are looked up as the loader would, and
 * other names as the shell would. The caller frees the result.
 */
char *binary_search_path(const char *name);
