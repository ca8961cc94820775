/* exact_loops nbody|triad SCALE: the two small workloads of exact.py. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BODIES 512
/* Three arrays of this many doubles take 24 KiB, which any L1 cache holds. */
#define LENGTH 1024

static double position[BODIES][3], velocity[BODIES][3];
static _Alignas(64) double a[LENGTH], b[LENGTH], c[LENGTH];

static void attract(int body)
{
    double force[3] = {0};
    for (int other = 0; other < BODIES; other++) {
        double x = position[other][0] - position[body][0],
               y = position[other][1] - position[body][1],
               z = position[other][2] - position[body][2];
        double squared = x * x + y * y + z * z + 0.01, pull = 1 / (squared * sqrt(squared));
        force[0] += x * pull;
        force[1] += y * pull;
        force[2] += z * pull;
    }
    for (int axis = 0; axis < 3; axis++)
        velocity[body][axis] += 0.001 * force[axis];
}

static double nbody(long steps)
{
    for (int i = 0; i < 3 * BODIES; i++)
        position[i / 3][i % 3] = sin(i);
    while (steps--) {
        for (int body = 0; body < BODIES; body++)
            attract(body);
        for (int i = 0; i < 3 * BODIES; i++)
            position[i / 3][i % 3] += 0.001 * velocity[i / 3][i % 3];
    }
    return position[0][0];
}

__attribute__((noinline)) static void triad_once(double scale)
{
    for (int i = 0; i < LENGTH; i++)
        a[i] = b[i] + scale * c[i];
}

static double triad(long rounds)
{
    for (int i = 0; i < LENGTH; i++)
        b[i] = c[i] = i;
    for (long round = 0; round < rounds; round++)
        triad_once((double)round);
    return a[rounds % LENGTH];
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return EXIT_FAILURE;
    long scale = strtol(argv[2], NULL, 10);
    printf("%.17g\n", strcmp(argv[1], "nbody") == 0 ? nbody(scale) : triad(scale));
    return EXIT_SUCCESS;
}
