#include "unit.h"

#include "base/file.h"
#include "base/nearest.h"
#include "base/pool.h"

TEST(map_agrees_with_a_plain_array)
{
    enum { KEYS = 500 };
    uint64_t expected[KEYS] = {0}, seed = 1;
    struct map map = {0};
    for (int step = 0; step < 100000; step++) {
        uint64_t key = next_random(&seed) % KEYS, value = next_random(&seed) % 3;
        map_put(&map, key << 40, value);
        expected[key] = value;
        key = next_random(&seed) % KEYS;
        assert_int_equal(map_get(&map, key << 40), expected[key]);
    }
    size_t present = 0, visited = 0;
    for (int key = 0; key < KEYS; key++)
        present += expected[key] != 0;
    MAP_FOR_EACH(entry, &map)
        visited += entry->value == expected[entry->key >> 40];
    assert_int_equal(map.count, present);
    assert_int_equal(visited, present);
    map_free(&map);
}

TEST(pool_numbers_strings_in_order_of_arrival)
{
    struct pool pool = {0};
    uint32_t number;
    assert_int_equal(pool_add(&pool, "a"), 0);
    assert_int_equal(pool_add(&pool, ""), 1);
    assert_int_equal(pool_add(&pool, "a"), 0);
    assert_true(pool_find(&pool, "", &number));
    assert_int_equal(number, 1);
    assert_false(pool_find(&pool, "b", &number));
    pool_free(&pool);
}

TEST(shell_words_are_quoted_only_when_needed)
{
    AUTO_TEXT struct text text = {0};
    text_append_shell_word(&text, "./a.out");
    text_append_shell_word(&text, "it's $x");
    text_append_shell_word(&text, "");
    assert_string_equal(text.bytes, "./a.out'it'\\''s $x'''");
}

TEST(fields_match_whole_keys_at_line_starts)
{
    const char *content = "cpu family\t: 6\nmodel name\t: X 9\nmodel\t\t: 85\nctxt 77\npart: 0xd0c";
    assert_int_equal(find_integer_field(content, "model", -1), 85);
    assert_int_equal(find_integer_field(content, "ctxt", -1), 77);
    assert_int_equal(find_integer_field(content, "part", -1), 0xd0c);
    assert_int_equal(find_integer_field(content, "family", -1), -1);
}

TEST(mistyped_names_get_the_closest_first)
{
    struct nearest nearest = {.typed = "Linez"};
    const char *names[] = {"functions", "linear", "lines", "ranks"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        nearest_consider(&nearest, names[i]);
    AUTO_TEXT struct text message = {0};
    nearest_suggest(&nearest, &message);
    assert_string_equal(message.bytes, "; did you mean lines or linear?");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_agrees_with_a_plain_array),
        cmocka_unit_test(pool_numbers_strings_in_order_of_arrival),
        cmocka_unit_test(shell_words_are_quoted_only_when_needed),
        cmocka_unit_test(fields_match_whole_keys_at_line_starts),
        cmocka_unit_test(mistyped_names_get_the_closest_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
