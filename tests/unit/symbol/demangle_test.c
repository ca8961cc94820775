#include "unit.h"

#include "base/memory.h"
#include "symbol/demangle.h"

static void expect(const char *symbol, bool fortran, const char *expected)
{
    AUTO_FREE char *name = demangle(symbol, fortran);
    assert_string_equal(name, expected);
}

TEST(cxx_names_lose_their_return_type_and_parameters)
{
    expect("_ZN9LAMMPS_NS9PairLJCut7computeEii", false, "LAMMPS_NS::PairLJCut::compute");
    expect("_Z3maxIiET_S0_S0_", false, "max<int>");
    expect("_ZNK1AclEPFviE", false, "A::operator()");
    expect("_ZlsIiEvR1AT_", false, "operator<< <int>");
    expect("_ZN12_GLOBAL__N_11fEv", false, "(anonymous namespace)::f");
    expect("_ZZ4mainENKUliE_clEi", false, "main::{lambda(int)#1}::operator()");
    expect("_Z1fv._omp_fn.0", false, "f._omp_fn.0");
    expect("_ZN4core3ptr4read17h0123456789abcdefE", false, "core::ptr::read");
    expect("_Znot valid", false, "_Znot valid");
}

TEST(fortran_names_of_three_compilers)
{
    expect("__ocean_MOD_advect", false, "ocean::advect");
    expect("_QMoceanPadvect", false, "ocean::advect");
    expect("ocean_mp_advect_", true, "ocean::advect");
    expect("diffuse_._omp_fn.1", true, "diffuse._omp_fn.1");
}

TEST(c_names_are_left_alone)
{
    expect("dgemm_", false, "dgemm_");
    expect("gsl_mp_add_", false, "gsl_mp_add_");
    expect("step.constprop.0.isra.12.cold", false, "step.cold");
    expect("memcpy@@GLIBC_2.14", true, "memcpy");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cxx_names_lose_their_return_type_and_parameters),
        cmocka_unit_test(fortran_names_of_three_compilers),
        cmocka_unit_test(c_names_are_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
