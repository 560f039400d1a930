#include "probe/landings.h"

#include <limits.h>

#include "elf/section.h"

#define MOST_CODE (64 << 20) /* bytes, which take a tenth of a second */
#define SHORT_REACH 130

/* From the start of the first segment of code to the end of the last. */
static struct address_range extent_of_code(const struct binary *binary)
{
    struct address_range extent = {UINT64_MAX, 0};

    array_each (segment, &binary->code_segments) {
        extent.start = MIN(extent.start, segment->p_vaddr);
        extent.end = MAX(extent.end, segment->p_vaddr + segment->p_filesz);
    }
    return extent;
}

/* Any byte is taken for the start of an instruction, so this finds too many, but misses none. */
static bool mark_far_targets(struct binary *binary, const GElf_Phdr *segment)
{
    AUTO_SECTION struct section code =
        section_read_range(&binary->file, segment->p_offset, segment->p_filesz);
    const uint8_t *bytes = (const uint8_t *)code.bytes;
    struct address_range extent = binary->landings.extent;

    for (size_t at = 0;
         (at += instructions_skip_to_far_jump(bytes + at, code.size - at)) < code.size; at++) {
        uint64_t target =
            instruction_seeming_target(bytes + at, code.size - at, segment->p_vaddr + at, true) -
            extent.start;

        if (target < extent.end - extent.start)
            binary->landings.bits[target / CHAR_BIT] |= 1 << target % CHAR_BIT;
    }
    return code.size == segment->p_filesz;
}

static void read_far_targets(struct binary *binary)
{
    struct address_range extent = binary->landings.extent = extent_of_code(binary);

    binary->landings.is_read = true;
    if (extent.end - extent.start > MOST_CODE)
        return;
    binary->landings.bits = xzalloc((extent.end - extent.start) / CHAR_BIT + 1);
    array_each (segment, &binary->code_segments) {
        if (!mark_far_targets(binary, segment)) {
            free(binary->landings.bits);
            binary->landings.bits = NULL;
            return;
        }
    }
}

static bool is_in(struct address_range range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

static bool may_come_from_afar(struct binary *binary, struct address_range range)
{
    if (!binary->landings.is_read)
        read_far_targets(binary);
    for (uint64_t address = range.start; address < range.end; address++) {
        uint64_t at = address - binary->landings.extent.start;

        if (!binary->landings.bits || !is_in(binary->landings.extent, address) ||
            (binary->landings.bits[at / CHAR_BIT] >> at % CHAR_BIT & 1))
            return true;
    }
    return false;
}

static bool has_jump_into(const instruction_list *code, struct address_range range)
{
    array_each (instruction, code) {
        if (instruction_jumps(instruction) && is_in(range, instruction->target))
            return true;
    }
    return false;
}

/* Many bytes look like a short jump, so the function around such a one is decoded. */
static bool may_come_from_near(const struct body *body, struct address_range range)
{
    struct address_range extent = body->binary->landings.extent;
    struct address_range near = {MAX(range.start, extent.start + SHORT_REACH) - SHORT_REACH,
                                 MIN(range.end + SHORT_REACH, extent.end)};
    AUTO_BUFFER struct buffer bytes = {0};

    if (!binary_read(body->binary, near, &bytes))
        return true;
    for (uint64_t at = near.start; at < near.end; at++) {
        const uint8_t *code = (const uint8_t *)bytes.bytes + (at - near.start);

        if (body_has(body, at) ||
            !is_in(range, instruction_seeming_target(code, near.end - at, at, false)))
            continue;

        struct address_range bounds = binary_bounds(body->binary, at);
        AUTO_ARRAY instruction_list neighbour = {0};
        if (!bounds.end || !instructions_decode(body->binary, bounds, &neighbour) ||
            has_jump_into(&neighbour, range))
            return true;
    }
    return false;
}

bool landings_may_be_in(const struct body *body, struct address_range range)
{
    return has_jump_into(&body->code, range) || may_come_from_afar(body->binary, range) ||
           may_come_from_near(body, range);
}
