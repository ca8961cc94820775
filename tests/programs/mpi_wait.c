/* Rank 0 works while the others wait for it inside MPI. */
#include "spin.h"

#include <mpi.h>

DISTINCT static void compute(void)
{
    SPIN(0.4);
}

int main(int argc, char **argv)
{
    int rank, total = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        compute();
    MPI_Allreduce(&rank, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); /* line: reduce */
    MPI_Finalize();
    return 0;
}
