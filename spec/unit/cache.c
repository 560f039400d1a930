#include "symbols/cache.h"

#include "unit.h"

#define MIB (1UL << 20)

/* A value is its own weight. */
static size_t held, loads, weighings;

static size_t weigh(const void *value)
{
    weighings++;
    return (uintptr_t)value;
}

static void destroy(void *value)
{
    held -= (uintptr_t)value;
}

static struct cache cache_of(size_t allowance)
{
    held = loads = 0;
    return (struct cache){.allowance = allowance, .destroy = destroy, .weigh = weigh};
}

static void use(struct cache *cache, uint64_t key, size_t weight)
{
    if (cache_get(cache, key))
        return;
    cache_add(cache, key, (void *)weight);
    held += weight;
    loads++;
}

TEST(stays_small_while_values_only_pass_and_keeps_the_one_in_use)
{
    struct cache cache = cache_of(16 * MIB);

    for (uint64_t key = 1; key <= 10000; key++) {
        use(&cache, 0, 4 * MIB);
        use(&cache, key, MIB);
        assert_in_range(held, 0, 17 * MIB);
    }
    assert_int_equal(loads, 10001);
    cache_free(&cache);
    assert_int_equal(held, 0);
}

TEST(keeps_a_huge_value_that_is_in_use)
{
    struct cache cache = cache_of(64 * MIB);

    for (uint64_t key = 1; key <= 1000; key++) {
        use(&cache, 0, 2048 * MIB);
        use(&cache, key, MIB);
    }
    assert_int_equal(loads, 1001);
    cache_free(&cache);
}

TEST(grows_to_hold_what_is_used_in_turn)
{
    struct cache cache = cache_of(16 * MIB);

    for (uint64_t turn = 0; turn < 20000; turn++)
        use(&cache, turn % 200, MIB);
    assert_in_range(loads, 200, 400);
    cache_free(&cache);
}

TEST(mostly_still_serves_a_round_that_is_just_over_the_limit)
{
    struct cache cache = cache_of(16 * MIB);

    for (uint64_t turn = 0; turn < 11000; turn++) {
        use(&cache, turn % 110, CACHE_LIMIT / 100);
        assert_in_range(held, 0, CACHE_LIMIT + CACHE_LIMIT / 100);
    }
    assert_in_range(loads, 110, 3000);
    cache_free(&cache);
}

TEST(weighs_only_what_has_been_used)
{
    struct cache cache = cache_of(64 * MIB);

    weighings = 0;
    for (uint64_t key = 1; key <= 10000; key++)
        use(&cache, key, 1);
    assert_in_range(weighings, 9999, 10000);
    cache_free(&cache);
}

RUN_TESTS(CASE(weighs_only_what_has_been_used),
          CASE(stays_small_while_values_only_pass_and_keeps_the_one_in_use),
          CASE(keeps_a_huge_value_that_is_in_use), CASE(grows_to_hold_what_is_used_in_turn),
          CASE(mostly_still_serves_a_round_that_is_just_over_the_limit))
