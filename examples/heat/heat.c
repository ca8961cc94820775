/* Heat spreading through a plate, on two threads that are given unequal shares of it. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>

enum { SIZE = 600, STEPS = 1500, THREADS = 2 };

struct strip {
    int first_row, end_row;
};

static double plates[2][SIZE][SIZE];
static pthread_barrier_t step_done;

__attribute__((noinline)) static void diffuse(const struct strip *strip, int step)
{
    double(*old)[SIZE] = plates[step % 2], (*new)[SIZE] = plates[1 - step % 2];
    for (int i = strip->first_row; i < strip->end_row; i++)
        for (int j = 1; j < SIZE - 1; j++)
            new[i][j] = 0.25 * (old[i - 1][j] + old[i + 1][j] + old[i][j - 1] + old[i][j + 1]);
}

__attribute__((noinline)) static void apply_heaters(const struct strip *strip, int step)
{
    for (int i = strip->first_row; i < strip->end_row; i++)
        for (int j = 1; j < SIZE - 1; j += 50)
            plates[1 - step % 2][i][j] += 1 + sin(0.01 * step * i + j);
}

static void *simulate(void *strip)
{
    for (int step = 0; step < STEPS; step++) {
        diffuse(strip, step);
        apply_heaters(strip, step);
        pthread_barrier_wait(&step_done);
    }
    return NULL;
}

int main(void)
{
    struct strip strips[THREADS] = {{1, SIZE / 3}, {SIZE / 3, SIZE - 1}};
    pthread_t other;
    pthread_barrier_init(&step_done, NULL, THREADS);
    if (pthread_create(&other, NULL, simulate, &strips[1]) != 0)
        return 1;
    simulate(&strips[0]);
    pthread_join(other, NULL);
    printf("The centre of the plate has reached %.1f degrees.\n", plates[0][SIZE / 2][SIZE / 2]);
    return 0;
}
