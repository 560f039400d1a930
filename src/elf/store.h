/* The places that have files by build id rather than by path: a folder of copies, and debuginfod.
 */
#pragma once

#include "elf/debuginfod.h"
#include "elf/file.h"

struct store;

/* `folder` may be NULL. The files directly in it are looked at once, when first needed. */
struct store *store_new(const char *folder, const bool *must_not_wait);
void store_free(struct store *store);
const char *store_folder(const struct store *store);

/* Opens a file of the folder that has the build id and the section, whatever it is called. */
bool store_open_copy(struct store *store, const struct build_id *id, const char *section,
                     struct elf_file *file);

/* Opens the file, if it can be had now. Returns whether it is worth asking again later. */
bool store_download(struct store *store, enum download_kind kind, const struct build_id *id,
                    const char *name, struct elf_file *file);
