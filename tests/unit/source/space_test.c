#include "unit.h"

#include "source/code/space.h"
#include "source/sampler/schedule.h"

TEST(later_mappings_cover_earlier_ones)
{
    enum { SIZE = 200 };
    uint64_t expected[SIZE] = {0}, seed = 2;
    struct space space = {0};
    for (int step = 0; step < 2000; step++) {
        uint64_t start = next_random(&seed) % SIZE, offset = 1 + next_random(&seed) % 100000;
        uint64_t end = start + next_random(&seed) % 30;
        space_map(&space, (struct mapping){start, end = MIN(end, SIZE), offset, NULL});
        for (uint64_t address = start; address < end; address++)
            expected[address] = offset + address - start;
        for (uint64_t address = 0; address < SIZE; address++) {
            const struct mapping *found = space_find(&space, address);
            assert_int_equal(found ? found->offset + address - found->start : 0, expected[address]);
        }
    }
    ARRAY_FREE(space.mappings);
}

TEST(thinning_doubles_with_age_unless_the_rate_is_fixed)
{
    const int64_t minute = 60 * SECOND;
    assert_int_equal(schedule_thinning(&(struct source_options){0}, 14 * minute), 1);
    assert_int_equal(schedule_thinning(&(struct source_options){0}, 61 * minute), 8);
    assert_int_equal(schedule_thinning(&(struct source_options){0}, 100000 * minute), 32);
    assert_int_equal(schedule_thinning(&(struct source_options){.rate_hz = 5}, 61 * minute), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(later_mappings_cover_earlier_ones),
        cmocka_unit_test(thinning_doubles_with_age_unless_the_rate_is_fixed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
