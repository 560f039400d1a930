#include "stream/mapping_tree.h"

#include "base/memory.h"
#include "base/table.h"

/* A treap: a search tree by address that is a heap by a random rank, which keeps it shallow. */
struct mapping_tree {
    struct mapping mapping;
    struct mapping_tree *below, *above;
    uint32_t rank;
    uint32_t users;
};

struct mapping_tree *mapping_tree_share(struct mapping_tree *tree)
{
    if (tree)
        tree->users++;
    return tree;
}

/* NOLINTNEXTLINE(misc-no-recursion): random ranks keep the tree shallow */
void mapping_tree_release(struct mapping_tree *tree)
{
    if (!tree || --tree->users)
        return;
    mapping_tree_release(tree->below);
    mapping_tree_release(tree->above);
    free(tree);
}

static struct mapping_tree *leaf_new(struct mapping mapping)
{
    static uint64_t count;
    struct mapping_tree *leaf = xzalloc(sizeof(*leaf));

    leaf->mapping = mapping;
    leaf->rank = hash_mix(hash_mix(0, (uintptr_t)leaf), ++count);
    leaf->users = 1;
    return leaf;
}

/* Gives the tree a root that no other tree has, and that may therefore be changed. */
static struct mapping_tree *unshare_root(struct mapping_tree *tree)
{
    if (tree->users == 1)
        return tree;

    struct mapping_tree *copy = xzalloc(sizeof(*copy));
    *copy = (struct mapping_tree){
        .mapping = tree->mapping,
        .below = mapping_tree_share(tree->below),
        .above = mapping_tree_share(tree->above),
        .rank = tree->rank,
        .users = 1,
    };
    tree->users--;
    return copy;
}

/* Parts the mappings that start below an address from the others. */
static void split(struct mapping_tree *tree, uint64_t address, struct mapping_tree **below,
                  struct mapping_tree **above)
{
    while (tree) {
        tree = unshare_root(tree);
        if (tree->mapping.start < address) {
            *below = tree;
            below = &tree->above;
            tree = tree->above;
        } else {
            *above = tree;
            above = &tree->below;
            tree = tree->below;
        }
    }
    *below = *above = NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): random ranks keep the tree shallow */
static struct mapping_tree *join(struct mapping_tree *below, struct mapping_tree *above)
{
    if (!below || !above)
        return below ?: above;
    if (below->rank > above->rank) {
        below = unshare_root(below);
        below->above = join(below->above, above);
        return below;
    }
    above = unshare_root(above);
    above->below = join(below, above->below);
    return above;
}

struct mapping_tree *mapping_tree_put(struct mapping_tree *tree, struct mapping mapping)
{
    const struct mapping *first = mapping_tree_next(tree, mapping.start);
    const struct mapping *last = mapping_tree_next(tree, mapping.end);
    /* The overlapped mappings give way to the new one and what sticks out on either side. */
    struct mapping_tree *pieces = mapping.dso ? leaf_new(mapping) : NULL;
    struct mapping_tree *below, *overlapped, *above;
    uint64_t start = mapping.start;

    if (first && first->start < mapping.start) {
        start = first->start;
        pieces = join(leaf_new((struct mapping){start, mapping.start, first->offset, first->dso}),
                      pieces);
    }
    if (last && last->start < mapping.end) {
        uint64_t offset = last->offset + mapping.end - last->start;

        pieces =
            join(pieces, leaf_new((struct mapping){mapping.end, last->end, offset, last->dso}));
    }
    split(tree, start, &below, &above);
    split(above, mapping.end, &overlapped, &above);
    mapping_tree_release(overlapped);
    return join(join(below, pieces), above);
}

const struct mapping *mapping_tree_next(const struct mapping_tree *tree, uint64_t address)
{
    const struct mapping *next = NULL;

    while (tree) {
        if (tree->mapping.end <= address) {
            tree = tree->above;
        } else if (tree->mapping.start <= address) {
            return &tree->mapping;
        } else {
            next = &tree->mapping;
            tree = tree->below;
        }
    }
    return next;
}
