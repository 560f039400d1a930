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

/* One entry for each address, which is too simple to be wrong. */
#define MODEL_SIZE 256

struct model {
    struct space *space;
    struct {
        const struct dso *dso;
        uint64_t offset;
    } at[MODEL_SIZE];
};

TEST(agrees_with_a_model_through_forks_and_random_changes)
{
    const struct dso *dsos[] = {&old, &new, NULL};
    struct model family[4] = {0};
    uint64_t random = 1;

    for (size_t i = 0; i < COUNT_OF(family); i++)
        family[i].space = space_new(NULL);
    for (uint64_t turn = 0; turn < 5000; turn++) {
        random = hash_mix(random, turn);

        struct model *one = &family[random % 4], *other = &family[(random >> 2) % 4];
        uint64_t start = (random >> 8) % MODEL_SIZE;
        uint64_t end = MIN(start + 1 + (random >> 16) % 24, MODEL_SIZE);
        const struct dso *dso = dsos[(random >> 24) % 3];

        if (turn % 16 == 0 && one != other) {
            space_release(one->space);
            *one = *other;
            one->space = space_new(other->space);
        }
        space_map(one->space, (struct mapping){start, end, turn * 1000, dso});
        for (uint64_t address = start; address < end; address++) {
            one->at[address].dso = dso;
            one->at[address].offset = dso ? turn * 1000 + address - start : 0;
        }
        for (uint64_t address = 0; address < MODEL_SIZE; address++)
            assert_at(other->space, address, other->at[address].dso, other->at[address].offset);
    }
    for (size_t i = 0; i < COUNT_OF(family); i++)
        space_release(family[i].space);
}

TEST(shares_with_a_child_nearly_all_that_it_has_not_changed)
{
    struct space *parent = space_new(NULL);
    int shared = 0;

    for (uint64_t start = 0; start < 20000; start += 10)
        space_map(parent, (struct mapping){start, start + 8, 0, &old});

    struct space *child = space_new(parent);
    space_map(child, (struct mapping){5000, 5004, 0, &new});
    space_each (mapping, parent)
        shared += space_find(child, mapping->start) == mapping;
    assert_in_range(shared, 1900, 1999);
    space_release(parent);
    space_release(child);
}

TEST(tells_files_of_one_path_apart_but_not_memfds)
{
    struct dso_set set = {0};

    for (uint64_t inode = 0; inode < 2000; inode++) {
        dso_set_intern(&set, &(struct dso){.path = "/bin/a", .inode = inode % 1000});
        dso_set_intern(&set, &(struct dso){.path = "/memfd:code (deleted)", .inode = inode});
    }
    assert_int_equal(set.list.count, 1001);
    assert_true(dso_set_has_path(&set, "/bin/a"));
    dso_set_free(&set);
}

RUN_TESTS(CASE(splits_a_mapping_around_a_newer_one),
          CASE(replaces_all_that_a_mapping_or_a_hole_covers),
          CASE(keeps_a_child_apart_from_its_parent),
          CASE(agrees_with_a_model_through_forks_and_random_changes),
          CASE(shares_with_a_child_nearly_all_that_it_has_not_changed),
          CASE(tells_files_of_one_path_apart_but_not_memfds))
