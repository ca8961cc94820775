#include "unit.h"

#include "analysis/breakdown.h"
#include "analysis/groups.h"

#include <math.h>

TEST(imbalance_follows_its_formula)
{
    /* Ranks with 186 and 167: the mean is 176.5, and 9.5 / 186 * 2 / 1 is 10.215%. */
    struct imbalance two = imbalance_of(186, 186 + 167, 2);
    assert_float_equal(two.seconds, 9.5, 1e-9);
    assert_float_equal(two.percent, 10.215, 1e-3);
    assert_float_equal(imbalance_of(5, 5, 64).percent, 100, 1e-9);
    assert_float_equal(imbalance_of(5, 20, 4).percent, 0, 1e-9);
    assert_true(isnan(imbalance_of(5, 5, 1).percent));
}

TEST(a_rank_is_the_sum_of_its_processes_and_a_launcher_is_no_rank)
{
    const struct actor first_node[] = {
        {NO_RANK, 0, 1, 1}, {0, 1, 2, 2}, {0, 1, 3, 2}, {0, 2, 4, 1}};
    const struct actor second_node[] = {{1, 0, 9, 1}};
    const double seconds[] = {10, 1, 3, 2};
    struct breakdown breakdown = {0};
    for (uint32_t actor = 0; actor < COUNT_OF(seconds); actor++)
        breakdown_add(&breakdown, 5, actor, seconds[actor]);
    breakdown_end_node(&breakdown, first_node);
    breakdown_add(&breakdown, 5, 0, 5);
    breakdown_end_node(&breakdown, second_node);
    breakdown_sort(&breakdown);

    assert_int_equal(breakdown.rows.count, 1);
    const struct breakdown_row *row = breakdown.rows.items;
    assert_float_equal(row->seconds, 21, 1e-9);
    assert_float_equal(row->ranked_seconds, 11, 1e-9);
    assert_float_equal(row->most_on_a_rank, 6, 1e-9);
    assert_int_equal(row->slowest_rank, 0);
    assert_float_equal(row->threads.seconds, 1, 1e-9);
    assert_int_equal(row->slowest_thread, 3);
    breakdown_free(&breakdown);
}

TEST(mpi_calls_have_one_name_in_every_binding)
{
    const char *symbols[] = {"MPI_Comm_rank",    "PMPI_Comm_rank",   "mpi_comm_rank_",
                             "pmpi_comm_rank__", "ompi_comm_rank_f", "mpi_comm_rank_f08_"};
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        AUTO_FREE char *name = mpi_call_name(symbols[i]);
        assert_string_equal(name, "MPI_Comm_rank");
    }
    assert_null(mpi_call_name("ompi_request_wait"));
    assert_null(mpi_call_name("MPIDI_progress"));
}

TEST(libraries_fall_into_groups)
{
    const char *cases[][2] = {
        {"/l/libmpi.so.40", "MPI"},
        {"/l/mca_btl_vader.so", "MPI"},
        {"/l/libgomp-a34b3233.so.1", "OpenMP"},
        {"/l/libopenblasp-r0.3.21.so", "BLAS"},
        {"/l/libmkl_avx512.so.2", "BLAS"},
        {"/l/libm.so.6", "MATH"},
        {"/l/libmpfr.so.6", "libmpfr.so.6"},
        {"/l/libcublas.so.13", "libcublas.so.13"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(group_of(&(struct node_module){.path = cases[i][0]}, "f"), cases[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(imbalance_follows_its_formula),
        cmocka_unit_test(a_rank_is_the_sum_of_its_processes_and_a_launcher_is_no_rank),
        cmocka_unit_test(mpi_calls_have_one_name_in_every_binding),
        cmocka_unit_test(libraries_fall_into_groups),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
