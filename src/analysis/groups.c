#include "analysis/groups.h"

#include "base/text.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

static const struct group {
    const char *name;
    const char *libraries[24]; /* patterns for a file's name */
    const char *symbols[12];   /* for when the library was linked statically */
} groups[] = {
    {GROUP_MPI,
     {"libmpi[._]*", "libmpich*", "libmpifort*", "libmpicxx*", "libopen-pal*", "libopen-rte*",
      "libmca_common*", "mca_*.so", "libpmi[x2.]*", "libuc[pstmc].*", "libuct_*", "libfabric*",
      "libpsm*", "libhcoll*"},
     {"MPID*", "MPIR_*", "ompi_*", "opal_*"}},
    {GROUP_OPENMP,
     {"libgomp[.-]*", "libomp[.-]*", "libiomp5*", "libnvomp*", "libcraymp*"},
     {"GOMP_*", "gomp_*", "__kmp*"}},
    {"BLAS",
     {"lib*blas[.-]*", "lib*openblas*", "libmkl_*", "libblis*", "liblapack*", "libscalapack*",
      "libflexiblas*", "libsci_*", "libarmpl*", "libatlas*", "libessl*", "libnvpl_*", "libflame*"},
     {"cblas_*", "mkl_blas_*", "bli_*", "[sdcz]gemm_kernel*", "[sdcz]gem[mv]_"}},
    {"MATH",
     {"libm.so*", "libm-2*", "libmvec*", "libimf*", "libsvml*", "libamath*", "libalm*", "libsleef*",
      "libquadmath*", "libfftw*"},
     {"__ieee754_*", "__svml_*", "_ZGV[a-e]N*", "__sin_*", "__cos_*", "__exp_*", "__log_*",
      "__pow_*"}},
};

static bool matches_any(const char *const *patterns, const char *text)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, text, 0) == 0)
            return true;
    return false;
}

const char *group_of(const struct node_module *module, const char *symbol)
{
    if (module->kind == REC__MODULE__KIND__SYSTEM)
        return GROUP_SYSTEM;
    if (module->kind == REC__MODULE__KIND__TRUNCATED || module->kind == REC__MODULE__KIND__UNKNOWN)
        return GROUP_UNKNOWN;
    bool program = module->kind == REC__MODULE__KIND__PROGRAM;
    const char *file = base_name(module->path);
    /* cuBLAS only launches work, which is not the time in linear algebra that BLAS stands for. */
    for (size_t i = 0; i < COUNT_OF(groups) && !starts_with(file, "libcublas"); i++)
        if (program ? matches_any(groups[i].symbols, symbol)
                    : matches_any(groups[i].libraries, file))
            return groups[i].name;
    return program || module->kind == REC__MODULE__KIND__ANONYMOUS ? "USER" : file;
}

char *mpi_call_name(const char *symbol)
{
    symbol += symbol[0] == 'P' || symbol[0] == 'p';
    bool open_mpi_fortran = starts_with(symbol, "ompi_") && ends_with(symbol, "_f");
    symbol += open_mpi_fortran;
    bool fortran = starts_with(symbol, "mpi_") && (open_mpi_fortran || ends_with(symbol, "_"));
    if (!fortran && !(starts_with(symbol, "MPI_") && isupper((unsigned char)symbol[4])))
        return NULL;

    char *name = xasprintf("MPI_%.*s", (int)strcspn(symbol + 4, ".@"), symbol + 4);
    static const char *const suffixes[] = {"_", "_", "_f08ts", "_f08", "_f"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if (ends_with(name + 4, suffixes[i]))
            name[strlen(name) - strlen(suffixes[i])] = '\0';
    for (char *at = name + 4; *at; at++)
        *at = (char)(at == name + 4 ? toupper((unsigned char)*at) : tolower((unsigned char)*at));
    return name;
}

bool is_gpu_wait(const char *symbol)
{
    static const char *const waits[] = {
        "cu[dCSE]*Synchronize*", "hip*Synchronize*",   "cudaMemcpy", "cuMemcpyDtoH*",   "hipMemcpy",
        "hsa_signal_wait_*",     "ze*HostSynchronize", "clFinish",   "clWaitForEvents", NULL};
    return matches_any(waits, symbol);
}
