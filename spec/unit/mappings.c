#include "unit.h"

static const struct dso old = {.path = "old"}, new = {.path = "new"};

static void assert_at(const struct space *space, uint64_t address, const struct dso *dso,
                      uint64_t offset)
{
    const struct mapping *mapping = space_find(space, address);

    assert_ptr_equal(mapping ? mapping->dso : NULL, dso);
    assert_int_equal(mapping ? address - mapping->start + mapping->offset : 0, offset);
}

TEST(splits_a_mapping_around_a_newer_one)
{
    struct space *space = space_new(NULL);

    space_map(space, (struct mapping){100, 200, 1000, &old});
    space_map(space, (struct mapping){140, 160, 0, &new});
    assert_at(space, 99, NULL, 0);
    assert_at(space, 139, &old, 1039);
    assert_at(space, 140, &new, 0);
    assert_at(space, 160, &old, 1060);
    assert_at(space, 200, NULL, 0);
    space_release(space);
}

TEST(replaces_all_that_a_mapping_or_a_hole_covers)
{
    struct space *space = space_new(NULL);

    for (uint64_t start = 0; start < 100; start += 10)
        space_map(space, (struct mapping){start, start + 8, 0, &old});
    space_map(space, (struct mapping){15, 75, 0, &new});
    space_map(space, (struct mapping){70, 85, 0, NULL});
    assert_at(space, 14, &old, 4);
    assert_at(space, 49, &new, 34);
    assert_at(space, 76, NULL, 0);
    assert_at(space, 85, &old, 5);
    space_release(space);
}

TEST(keeps_a_child_apart_from_its_parent)
{
    struct space *parent = space_new(NULL);

    space_map(parent, (struct mapping){0, 10, 0, &old});

    struct space *child = space_new(parent);
    assert_int_equal(child->version, parent->version);
    space_map(child, (struct mapping){0, 5, 0, &new});
    space_map(parent, (struct mapping){5, 10, 0, NULL});
    assert_at(parent, 1, &old, 1);
    assert_at(child, 1, &new, 1);
    assert_at(child, 7, &old, 7);
    assert_int_not_equal(child->version, parent->version);
    space_release(parent);
    space_release(child);
}

RUN_TESTS(CASE(splits_a_mapping_around_a_newer_one),
          CASE(replaces_all_that_a_mapping_or_a_hole_covers),
          CASE(keeps_a_child_apart_from_its_parent))
