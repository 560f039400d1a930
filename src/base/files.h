/* Whole files and directories. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"

void close_indirect(int *fd); /* closes, unless negative, and sets to -1 */
#define AUTO_CLOSE __attribute__((cleanup(close_indirect)))

/* Opens `path` for reading if it is a regular file, without blocking on a FIFO or a device. */
int file_open_regular(const char *path);

/* These append to `contents`. */
int fd_read_all(int fd, struct buffer *contents);
int file_read(const char *path, struct buffer *contents);

/* The text without its trailing white space, for the one-line files of /proc and /sys. */
char *file_read_text(const char *path_format, ...) PRINTF_LIKE(1);
long file_read_number(const char *path, long fallback);

/* Returns how much was written; when that is less than `size`, errno says why. */
size_t fd_write_all(int fd, const void *bytes, size_t size);

/* Readers see the old file or the new one, never a part. */
int file_replace(const char *path, const void *bytes, size_t size);

/* Whether the path leads to the file that is open as `fd`. */
bool file_is_open_as(const char *path, int fd);

/* As access() asks, which however overlooks the capabilities of anyone but root. */
bool file_allows(const char *path, int mode);

/* Whether `name` allows `mode` in a list such as PATH, where "" stands for ".". */
bool file_is_on_path(const char *name, const char *directories, int mode);

/* The path made absolute, with its links left as they are. */
char *path_from_root(const char *path);

/* The names that do not start with a dot, sorted. Empty if the directory cannot be read. */
string_list directory_list(const char *path_format, ...) PRINTF_LIKE(1);

/* Where a file system of that type is mounted, with `option` unless that is NULL. Else NULL. */
char *mount_find(const char *type, const char *option);
