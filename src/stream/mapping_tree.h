/*
 * Mappings in order of address, as a tree whose branches any number of trees can share. A copy
 * costs nothing, and a change makes new nodes only on the path to it. NULL is the empty tree.
 */
#pragma once

#include "base/ctypes.h"

struct dso;

struct mapping {
    uint64_t start, end;
    uint64_t offset; /* of `start` in the file */
    const struct dso *dso;
};

struct mapping_tree;

struct mapping_tree *mapping_tree_share(struct mapping_tree *tree);
void mapping_tree_release(struct mapping_tree *tree);

/* Replaces whatever was in the range, or without a dso leaves a hole. It takes over `tree`. */
struct mapping_tree *mapping_tree_put(struct mapping_tree *tree, struct mapping mapping);

/* The first mapping that ends after an address, or NULL. It is valid until the tree changes. */
const struct mapping *mapping_tree_next(const struct mapping_tree *tree, uint64_t address);
