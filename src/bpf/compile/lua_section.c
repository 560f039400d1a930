#include "bpf/compile/lua_section.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "elf/file.h"

#define SECTION_NAME "hookperf.lua"
#define MOST_LINES 1000000

/* Each use of the macro leaves these strings, each with its NUL. */
enum part {
    PART_FIRST_LINE,
    PART_LAST_LINE,
    PART_FILE,
    PART_TEXT,
    PART_COUNT
};

static uint64_t count_newlines(const char *text)
{
    uint64_t count = 0;

    for (; *text; text++)
        count += *text == '\n';
    return count;
}

static int append_piece(struct buffer *source, const char *const *parts)
{
    const char *text = parts[PART_TEXT];
    const char *ending = ends_with(text, "\n") ? "" : "\n";
    uint64_t first, last;

    if (parse_unsigned(parts[PART_FIRST_LINE], &first) ||
        parse_unsigned(parts[PART_LAST_LINE], &last) || first > MOST_LINES)
        return -1;
    /* If the macro spans more lines than the text has, the text starts below the macro's name. */
    if (*text != '\n' && last - first + 1 > count_newlines(text) + strlen(ending))
        first++;
    for (uint64_t line = count_newlines(buffer_text(source)) + 1; line < first; line++)
        buffer_append(source, "\n", 1);
    buffer_printf(source, "%s%s", text, ending);
    return 0;
}

static int join_pieces(const char *at, const char *end, struct buffer *source, char **file)
{
    const char *parts[PART_COUNT];

    while (at < end) {
        if (!*at) {
            at++;
            continue;
        }
        for (int i = 0; i < PART_COUNT; i++) {
            const char *nul = memchr(at, '\0', end - at);

            if (!nul)
                return -1;
            parts[i] = at;
            at = nul + 1;
        }
        if (append_piece(source, parts))
            return -1;
        *file = *file ?: xstrdup(parts[PART_FILE]);
    }
    return 0;
}

int lua_section_read(void *image, size_t size, struct buffer *source, char **file)
{
    AUTO_ELF_FILE struct elf_file object;
    GElf_Shdr header;

    elf_file_open_image(&object, image, size);

    const Elf_Data *data = elf_getdata(elf_file_section(&object, SECTION_NAME, &header), NULL);
    const char *bytes = data ? data->d_buf : NULL;
    if (bytes && join_pieces(bytes, bytes + data->d_size, source, file))
        return fail("its section " SECTION_NAME " is damaged; compile it again");
    return 0;
}
