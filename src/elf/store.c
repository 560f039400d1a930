#include "elf/store.h"

#include "base/files.h"
#include "elf/section.h"

struct copy {
    struct build_id id;
    char *path;
};

struct store {
    const char *folder;
    bool has_read_folder;
    ARRAY(struct copy) copies;
    struct debuginfod *debuginfod;
};

struct store *store_new(const char *folder, const bool *must_not_wait)
{
    struct store *store = xzalloc(sizeof(*store));

    *store = (struct store){.folder = folder, .debuginfod = debuginfod_new(must_not_wait)};
    return store;
}

void store_free(struct store *store)
{
    array_each (copy, &store->copies)
        free(copy->path);
    array_free(&store->copies);
    debuginfod_free(store->debuginfod);
    free(store);
}

const char *store_folder(const struct store *store)
{
    return store->folder;
}

static void read_folder(struct store *store, const char *folder)
{
    AUTO_STRINGS string_list names = directory_list("%s", folder);

    array_each (name, &names) {
        AUTO_FREE char *path = xformat("%s/%s", folder, *name);
        AUTO_ELF_FILE struct elf_file file;

        if (elf_file_open(&file, path) && file.build_id.size)
            array_push(&store->copies, (struct copy){file.build_id, xstrdup(path)});
    }
}

static bool open_checked(const char *path, const struct build_id *id, struct elf_file *file)
{
    if (elf_file_open(file, path) && !build_id_equal(id, &file->build_id))
        elf_file_close(file);
    return file->elf;
}

bool store_open_copy(struct store *store, const struct build_id *id, const char *section,
                     struct elf_file *file)
{
    if (store->folder && !store->has_read_folder)
        read_folder(store, store->folder);
    store->has_read_folder = true;
    *file = (struct elf_file){0};
    array_each (copy, &store->copies) {
        if (build_id_equal(id, &copy->id) && open_checked(copy->path, id, file) &&
            section_exists(file, section))
            return true;
        elf_file_close(file);
    }
    return false;
}

bool store_download(struct store *store, enum download_kind kind, const struct build_id *id,
                    const char *name, struct elf_file *file)
{
    struct download download = debuginfod_get(store->debuginfod, kind, id, name);

    *file = (struct elf_file){0};
    if (download.path && !(open_checked(download.path, id, file) && elf_file_is_whole(file))) {
        elf_file_close(file);
        debuginfod_reject(store->debuginfod, kind, id);
    }
    return download.is_pending;
}
