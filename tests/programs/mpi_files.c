/* Every rank writes its part of one file through MPI-IO. */
#include <mpi.h>

int main(int argc, char **argv)
{
    static double field[1 << 16];
    int rank, count = sizeof field / sizeof *field;
    MPI_File file;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_File_open(MPI_COMM_WORLD, "field", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write_at(file, rank * (MPI_Offset)sizeof field, field, count, MPI_DOUBLE,
                      MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, 0, field, count / 4, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    MPI_Finalize();
    return 0;
}
