#include "elf/build_id.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>

#include "base/files.h"

struct build_id build_id_from(const void *bytes, size_t size)
{
    struct build_id id = {.size = MIN(size, BUILD_ID_MAX)};

    memcpy(id.bytes, bytes, id.size);
    return id;
}

static struct build_id search_notes(const char *notes, size_t size)
{
    Elf64_Nhdr note;

    for (size_t at = 0; at + sizeof(note) <= size;) {
        memcpy(&note, notes + at, sizeof(note));

        size_t name = at + sizeof(note);
        size_t description = name + ALIGN_UP((size_t)note.n_namesz, 4);

        at = description + ALIGN_UP((size_t)note.n_descsz, 4);
        if (at <= size && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof("GNU") &&
            memcmp(notes + name, "GNU", sizeof("GNU")) == 0)
            return build_id_from(notes + description, note.n_descsz);
    }
    return (struct build_id){0};
}

struct build_id build_id_of_notes_file(const char *path)
{
    AUTO_BUFFER struct buffer notes = {0};

    file_read(path, &notes);
    return search_notes(buffer_text(&notes), notes.size);
}

struct build_id build_id_of_running_kernel(void)
{
    return build_id_of_notes_file("/sys/kernel/notes");
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
    /* Old perf.data files pad every id to the full size, so sizes are not compared. */
    return memcmp(a->bytes, b->bytes, BUILD_ID_MAX) == 0;
}

struct build_id_text build_id_text(const struct build_id *id)
{
    static const char digits[] = "0123456789abcdef";
    struct build_id_text hex = {""};

    /* Not by sprintf, since this runs for each frame of a stack with its source. */
    for (size_t i = 0; i < id->size; i++) {
        hex.text[2 * i] = digits[id->bytes[i] >> 4];
        hex.text[2 * i + 1] = digits[id->bytes[i] & 0xf];
    }
    return hex;
}

struct build_id_path build_id_path(const struct build_id *id)
{
    struct build_id_text hex = build_id_text(id);
    struct build_id_path path;

    snprintf(path.text, sizeof(path.text), ".build-id/%.2s/%s", hex.text, hex.text + 2);
    return path;
}

char *build_id_cache_path(const struct build_id *id, const char *member)
{
    return xformat("%s/.debug/%s%s", getenv("HOME") ?: "", build_id_path(id).text, member);
}
