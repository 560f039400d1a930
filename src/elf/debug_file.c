#include "elf/debug_file.h"

#include <elfutils/libdwelf.h>
#include <libdeflate.h>
#include <unistd.h>

#include "base/log.h"
#include "elf/section.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"

static uint32_t checksum_of(int fd)
{
    uint8_t block[16384];
    uint32_t checksum = 0;

    for (ssize_t at = 0, got; (got = pread(fd, block, sizeof(block), at)) > 0; at += got)
        checksum = libdeflate_crc32(checksum, block, got);
    return checksum;
}

static string_list list_debug_files(const char *path, const string_list *roots,
                                    const struct build_id *id, const char *link)
{
    AUTO_FREE char *directory = xstrndup(path, (strrchr(path, '/') ?: path) - path);
    string_list paths = {0};

    array_each (root, roots) {
        if (id->size) {
            array_push(&paths,
                       xformat("%s" DEBUG_DIRECTORY "/%s.debug", *root, build_id_path(id).text));
            array_push(&paths, xformat("%s" DEBUG_DIRECTORY "%s.debug", *root, path));
            array_push(&paths, xformat("%s" DEBUG_DIRECTORY "%s", *root, path));
        }
        if (link) {
            array_push(&paths, xformat("%s%s/%s", *root, directory, link));
            array_push(&paths, xformat("%s%s/.debug/%s", *root, directory, link));
            array_push(&paths, xformat("%s" DEBUG_DIRECTORY "%s/%s", *root, directory, link));
        }
    }
    if (id->size) {
        array_push(&paths, build_id_cache_path(id, "/debug"));
        array_push(&paths, build_id_cache_path(id, "/elf")); /* from before it was stripped */
    }
    return paths;
}

static bool find_under(const struct elf_file *binary, const char *path, const string_list *roots,
                       const char *section, struct elf_file *found)
{
    const struct build_id *id = &binary->build_id;
    GElf_Word checksum = 0;
    const char *link = binary->elf ? dwelf_elf_gnu_debuglink(binary->elf, &checksum) : NULL;
    AUTO_STRINGS string_list paths = list_debug_files(path, roots, id, link);

    *found = (struct elf_file){0};
    array_each (candidate, &paths) {
        if (elf_file_open(found, *candidate) && section_exists(found, section) &&
            (id->size ? build_id_equal(id, &found->build_id) : checksum_of(found->fd) == checksum))
            return true;
        elf_file_close(found);
    }
    return false;
}

bool debug_file_open(const struct elf_file *binary, const struct debug_places *places,
                     const char *section, struct elf_file *found)
{
    char *folder = (char *)store_folder(places->store);

    if (find_under(binary, places->path, &places->roots, section, found) || !folder)
        return found->elf;
    if (binary->build_id.size)
        return store_open_copy(places->store, &binary->build_id, section, found);
    /* As if the binary lay directly in that folder, for its debug link. */
    return find_under(binary, "/", &(string_list){&folder, 1, 1}, section, found);
}

const struct elf_file *debug_file_with(const struct elf_file *binary,
                                       const struct debug_places *places, const char *section,
                                       struct elf_file *debug)
{
    if (section_exists(binary, section))
        return binary;
    return debug_file_open(binary, places, section, debug) ? debug : NULL;
}

struct debug_places debug_places_new(const char *path, string_list roots, struct store *store)
{
    struct debug_places places = {xstrdup(path), roots, .store = store};

    array_each (root, &roots)
        array_push(&places.paths, xformat("%s%s", *root, path));
    if (store_folder(store))
        array_push(&places.paths, xformat("%s/%s", store_folder(store), basename(path)));
    return places;
}

struct debug_places debug_places_copy(const struct debug_places *places)
{
    string_list roots = {0};

    array_each (root, &places->roots)
        array_push(&roots, xstrdup(*root));
    return debug_places_new(places->path, roots, places->store);
}

void debug_places_resolve(const struct debug_places *places, const char *name, string_list *found)
{
    if (*name == '/') {
        array_each (root, &places->roots)
            array_push(found, xformat("%s%s", *root, name));
        return;
    }
    array_each (path, &places->paths)
        array_push(found, xformat("%.*s%s", (int)(basename(*path) - *path), *path, name));
}

void debug_places_free(struct debug_places *places)
{
    free(places->path);
    string_list_free(&places->roots);
    string_list_free(&places->paths);
}

/* The name of the shared file, and what identifies it. */
struct shared_link {
    struct section section;
    const char *name; /* NULL if there is no link */
    struct build_id id;
};

/* The standard's .debug_sup has a version and a flag before the name, and a size before the id. */
static struct shared_link read_shared_link(const struct elf_file *file)
{
    bool is_standard = section_exists(file, ".debug_sup");
    struct shared_link link = {
        .section = section_read(file, is_standard ? ".debug_sup" : ".gnu_debugaltlink")};
    size_t name_at = is_standard ? 3 : 0;

    if (link.section.size <= name_at)
        return link;

    size_t id_at = name_at + strlen(link.section.bytes + name_at) + 1 + is_standard;
    if (id_at < link.section.size) {
        link.name = link.section.bytes + name_at;
        link.id = build_id_from(link.section.bytes + id_at, link.section.size - id_at);
    }
    return link;
}

static bool is_shared_file(const struct elf_file *file, const struct build_id *id)
{
    struct shared_link own = read_shared_link(file);

    free(own.section.bytes);
    return build_id_equal(id, file->build_id.size ? &file->build_id : &own.id);
}

bool debug_file_open_shared(const struct elf_file *debug, const struct debug_places *places,
                            struct elf_file *found)
{
    struct shared_link link = read_shared_link(debug);
    AUTO_SECTION __attribute__((unused)) struct section section = link.section;
    AUTO_STRINGS string_list paths = {0};

    *found = (struct elf_file){0};
    if (!link.name)
        return false;

    AUTO_FREE char *by_id = xformat(DEBUG_DIRECTORY "/%s.debug", build_id_path(&link.id).text);
    debug_places_resolve(places, link.name, &paths);
    debug_places_resolve(places, by_id, &paths);
    debug_places_resolve(places, basename(link.name), &paths);
    array_each (path, &paths) {
        if (elf_file_open(found, *path) && is_shared_file(found, &link.id))
            return false;
        elf_file_close(found);
    }
    if (!store_open_copy(places->store, &link.id, ".debug_str", found) &&
        store_download(places->store, DOWNLOAD_DEBUG_FILE, &link.id, link.name, found))
        return true;
    if (!found->elf)
        log_detail("inlined frames will be missing: %s, from dwz, cannot be found", link.name);
    return false;
}
