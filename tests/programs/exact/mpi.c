/* Rank r does 1000000 (r + 1) FLOPs. */
#include "scenario.h"

#include <mpi.h>

int main(int argc, char **argv)
{
    int rank, sum, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    add_times(1000000L * (rank + 1));
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK(sum == size * (size - 1) / 2);
    return MPI_Finalize();
}
