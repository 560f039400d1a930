#include "symbols/code_table.h"

#include <malloc.h>

#include "base/memory.h"

/*
 * Functions come in any order and replace one another, so they are not sorted but hashed: by the
 * block that they start in, at the smallest scale whose blocks are no shorter than they are.
 */
static const unsigned block_bits[CODE_SCALES] = {9, 13, 17, 32};

static void drop_covered(struct code_table *table, struct code *newest)
{
    for (struct code **link = &newest->older, *code; (code = *link);) {
        if (code->start >= newest->start &&
            code->start - newest->start + code->size <= newest->size) {
            *link = code->older;
            table->code_bytes -= malloc_usable_size(code);
            free(code);
        } else {
            link = &code->older;
        }
    }
}

const struct code *code_table_add(struct code_table *table, struct code_place place,
                                  const char *name, size_t name_length)
{
    size_t scale = 0;

    while (scale < CODE_SCALES && place.size >> block_bits[scale])
        scale++;
    if (!place.size || !name_length || scale == CODE_SCALES)
        return NULL;

    struct code *code = xzalloc(sizeof(*code) + name_length + 1);
    uint64_t block = place.start >> block_bits[scale];

    *code = (struct code){
        .older = table_get(&table->blocks[scale], block),
        .start = place.start,
        .size = place.size,
        .time = place.time,
        .serial = ++table->added,
        .hash = hash_bytes(place.start, name, name_length) | 1,
    };
    memcpy(code->name, name, name_length);
    table->code_bytes += malloc_usable_size(code);
    /* With times, what has been replaced still names the samples from before. */
    if (!code->time)
        drop_covered(table, code);
    table_put(&table->blocks[scale], block, code);
    return code;
}

static const struct code *newest_in_block(const struct code *code, uint64_t address, uint64_t time,
                                          const struct code *best)
{
    while (code && (address - code->start >= code->size || code->time > time))
        code = code->older;
    return code && (!best || code->serial > best->serial) ? code : best;
}

const struct code *code_table_find(const struct code_table *table, uint64_t address, uint64_t time)
{
    const struct code *found = NULL;

    for (size_t scale = 0; scale < CODE_SCALES; scale++) {
        const struct table *blocks = &table->blocks[scale];
        uint64_t block = address >> block_bits[scale];

        found = newest_in_block(table_get(blocks, block), address, time, found);
        found = newest_in_block(table_get(blocks, block - 1), address, time, found);
    }
    return found;
}

size_t code_table_size(const struct code_table *table)
{
    size_t size = table->code_bytes;

    for (size_t scale = 0; scale < CODE_SCALES; scale++)
        size += table->blocks[scale].capacity * sizeof(struct table_slot);
    return size;
}

void code_table_free(struct code_table *table)
{
    for (size_t scale = 0; scale < CODE_SCALES; scale++) {
        table_each (slot, &table->blocks[scale]) {
            for (struct code *code = slot->value, *older; code; code = older) {
                older = code->older;
                free(code);
            }
        }
        table_free(&table->blocks[scale]);
    }
    *table = (struct code_table){0};
}
