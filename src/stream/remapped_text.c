#include "stream/remapped_text.h"

#include "base/text.h"

#define HUGE_PAGE (2 << 20)

/* libhugetlbfs uses a file, which it deletes at once. */
static bool could_be_copy(const struct dso *dso)
{
    return dso->anonymous || (!dso->build_id.size && ends_with(dso->path, " (deleted)"));
}

/* Libraries are mapped above their program. */
static bool is_program(const struct space *space, const struct dso *dso)
{
    space_each (mapping, space) {
        if (!mapping->dso->anonymous)
            return mapping->dso == dso;
    }
    return false;
}

/*
 * No record tells when a library is unloaded, and a JIT compiler may get its addresses. So in a
 * library, unlike the program, only whole huge pages that lie inside the code pass for a copy.
 */
static bool is_copy(const struct space *space, const struct mapping *text,
                    const struct mapping *mapping)
{
    return text && !text->dso->anonymous && !text->dso->kernel &&
           (is_program(space, text->dso) ||
            ((mapping->start | mapping->end) % HUGE_PAGE == 0 && mapping->end <= text->end));
}

void space_map_keeping_text(struct space *space, struct mapping mapping)
{
    const struct mapping *text =
        could_be_copy(mapping.dso) ? space_find(space, mapping.start) : NULL;

    if (is_copy(space, text, &mapping)) {
        mapping.offset += text->end - mapping.start;
        mapping.start = text->end;
    }
    if (mapping.start < mapping.end)
        space_map(space, mapping);
}
