#include "unit.h"

#include "metric/schedule.h"

enum { ITEMS = 8, BUNDLES = 6, COUNTERS = 4 };

/* Tries every counter for every item. A pair takes an even counter and the next. */
static bool can_seat(const struct schedule *schedule, unsigned items, unsigned taken)
{
    if (!items)
        return true;
    const struct schedule_item *item = &schedule->items.items[__builtin_ctz(items)];
    for (int counter = 0; counter <= COUNTERS; counter++) {
        unsigned needs = (item->paired ? 3U : 1U) << counter;
        bool allowed = counter == COUNTERS
                           ? item->fixed == 0
                           : item->counters >> counter & 1 && !(item->paired && counter % 2);
        if (allowed && !(taken & needs) && can_seat(schedule, items & (items - 1), taken | needs))
            return true;
    }
    return false;
}

static bool can_pack(const struct schedule *schedule, const unsigned *bundles, size_t count,
                     unsigned *groups, size_t group_count)
{
    for (size_t i = 0; count && i < group_count; i++) {
        unsigned before = groups[i];
        groups[i] |= *bundles;
        bool packed = can_seat(schedule, groups[i], 0) &&
                      can_pack(schedule, bundles + 1, count - 1, groups, group_count);
        groups[i] = before;
        if (packed)
            return true;
    }
    return !count;
}

static unsigned bits_of(const struct node_list *list)
{
    unsigned bits = 0;
    ARRAY_FOR_EACH(item, *list)
        bits |= 1U << *item;
    return bits;
}

TEST(groups_are_valid_and_as_few_as_brute_force_finds)
{
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        struct schedule schedule = {0};
        ARRAY_PUSH(schedule.block_counters, COUNTERS);
        /* Pairs as on AMD, or fixed and restricted counters as on Intel. */
        for (int i = 0; i < ITEMS; i++) {
            uint64_t kind = next_random(&seed) % 4;
            struct schedule_item *item =
                ARRAY_PUSH(schedule.items, {.counters = ANY_COUNTER, .fixed = -1});
            item->paired = round % 2 && kind == 0;
            item->fixed = round % 2 == 0 && kind == 0 ? 0 : -1;
            if (round % 2 == 0 && kind == 1)
                item->counters = (uint32_t)(next_random(&seed) % 15 + 1);
        }
        unsigned bundles[BUNDLES], groups[BUNDLES] = {0};
        for (size_t count = 0; count < BUNDLES;) {
            struct node_list bundle = {0};
            for (uint64_t size = next_random(&seed) % 3 + 1; size--;)
                node_list_include(&bundle, next_random(&seed) % ITEMS);
            bundles[count] = bits_of(&bundle);
            bool fits = can_seat(&schedule, bundles[count], 0);
            assert_int_equal(schedule_fits(&schedule, &bundle), fits);
            if (fits)
                schedule_add_bundle(&schedule, &bundle);
            count += fits;
            ARRAY_FREE(bundle);
        }
        schedule_solve(&schedule);
        unsigned placed = 0;
        ARRAY_FOR_EACH(group, schedule.groups) {
            assert_true(can_seat(&schedule, bits_of(group), 0));
            for (int i = 0; i < BUNDLES; i++)
                placed |= (unsigned)((bits_of(group) & bundles[i]) == bundles[i]) << i;
        }
        assert_int_equal(placed, (1 << BUNDLES) - 1);
        assert_false(can_pack(&schedule, bundles, BUNDLES, groups, schedule.groups.count - 1));
        schedule_free(&schedule);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(groups_are_valid_and_as_few_as_brute_force_finds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
