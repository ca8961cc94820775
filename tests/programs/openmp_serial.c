/* With an argument, most of each step is done by one thread while the other waits. */
#include "spin.h"

int main(int argc, char **argv)
{
    (void)argv;
    for (int step = 0; step < 10; step++) {
#pragma omp parallel num_threads(2)
        SPIN(argc > 1 ? 0.001 : 0.05);
        SPIN(argc > 1 ? 0.05 : 0);
    }
    return 0;
}
