/* exact_dgemm N CALLS: C += 2 A B through OpenBLAS. */
#include "scenario.h"

#include <cblas.h>

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    int n = (int)strtol(argv[1], NULL, 10), calls = (int)strtol(argv[2], NULL, 10);
    size_t size = (size_t)n * n;
    double *a = calloc(3 * size, sizeof *a), *b = a + size, *c = b + size;
    CHECK(a);
    for (size_t i = 0; i < 2 * size; i++)
        a[i] = 1;
    for (int i = 0; i < calls; i++)
        cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, n, n, n, 2, a, n, b, n, 1, c, n);
    printf("%.0f %s\n", c[size - 1], openblas_get_corename());
    free(a);
    return 0;
}
