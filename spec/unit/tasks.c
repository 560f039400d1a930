#include "unit.h"

static const struct dso library = {.path = "/lib/a.so", .inode = 1};

struct world {
    struct event_set events;
    struct dso_set dsos;
    struct buffer records;
    struct encoder encoder;
    struct tasks *tasks;
};

static void begin(struct world *world)
{
    *world = (struct world){0};
    world->encoder = (struct encoder){&world->records, add_event(&world->events), {0}};
    world->tasks = tasks_new(&world->dsos);
}

static void end(struct world *world)
{
    tasks_free(world->tasks);
    dso_set_free(&world->dsos);
    event_set_free(&world->events);
}

/* Uses up the records, and returns how many of them were mappings. */
static int apply(struct world *world, struct tasks *tasks)
{
    int mappings = 0;

    for (size_t at = 0; at < world->records.size;) {
        const struct record *record = (const void *)(world->records.bytes + at);

        assert_int_equal(tasks_apply(tasks, record), 0);
        mappings += record->type == PERF_RECORD_MMAP2;
        at += record->size;
    }
    buffer_free(&world->records);
    return mappings;
}

static void map(struct world *world, int pid, uint64_t first, uint64_t count)
{
    for (uint64_t page = first; page < first + count; page++)
        encode_mapping(&world->encoder, pid, &(struct mapping){page, page + 1, pid, &library});
}

static void end_process(struct world *world, int pid)
{
    size_t at = world->records.size;

    encode_fork(&world->encoder, pid, pid, 1, 1);
    ((struct record *)(world->records.bytes + at))->type = PERF_RECORD_EXIT;
}

/* Returns how many mappings that took. */
static int restate_and_compare(struct world *world, int first_pid, int last_pid)
{
    struct tasks *copy = tasks_new(&world->dsos);

    apply(world, world->tasks);
    restate_tasks(&world->encoder, world->tasks);

    int mappings = apply(world, copy);
    for (int pid = first_pid; pid <= last_pid; pid++) {
        assert_int_equal(tasks_find(copy, pid)->ppid, tasks_find(world->tasks, pid)->ppid);
        for (uint64_t address = 0; address < 300; address++) {
            const struct mapping *was = space_find(tasks_space(world->tasks, pid), address);
            const struct mapping *is = space_find(tasks_space(copy, pid), address);

            assert_int_equal(was ? was->offset : 0, is ? is->offset : 0);
        }
    }
    tasks_free(copy);
    return mappings;
}

TEST(restates_what_children_have_inherited_only_once)
{
    struct world world;

    begin(&world);
    map(&world, 10, 0, 100);
    for (int pid = 11; pid <= 60; pid++) {
        encode_inheriting_fork(&world.encoder, pid, pid % 2 ? 10 : pid - 1);
        map(&world, pid, 100 + pid, pid % 5 == 0);
    }
    assert_int_equal(restate_and_compare(&world, 10, 60), 110);
    end(&world);
}

TEST(gives_a_restated_child_nothing_that_its_parent_mapped_later)
{
    struct world world;

    begin(&world);
    map(&world, 10, 0, 100);
    encode_inheriting_fork(&world.encoder, 11, 10);
    map(&world, 10, 200, 1);
    restate_and_compare(&world, 10, 11);
    end(&world);
}

TEST(restates_processes_whose_parents_form_a_circle)
{
    struct world world;

    begin(&world);
    map(&world, 10, 0, 100);
    encode_inheriting_fork(&world.encoder, 11, 10);
    encode_inheriting_fork(&world.encoder, 10, 11);
    assert_int_equal(restate_and_compare(&world, 10, 11), 100);
    end(&world);
}

TEST(remembers_fewer_exited_processes_if_they_have_many_mappings)
{
    struct world world;

    begin(&world);
    for (int pid = 10; pid <= 20; pid++) {
        map(&world, pid, 0, EXITED_MAPPINGS_KEPT / 8);
        end_process(&world, pid);
        apply(&world, world.tasks);
    }
    assert_null(tasks_find(world.tasks, 11));
    assert_non_null(space_find(tasks_space(world.tasks, 12), 0));
    end(&world);
}

RUN_TESTS(CASE(restates_what_children_have_inherited_only_once),
          CASE(gives_a_restated_child_nothing_that_its_parent_mapped_later),
          CASE(restates_processes_whose_parents_form_a_circle),
          CASE(remembers_fewer_exited_processes_if_they_have_many_mappings))
