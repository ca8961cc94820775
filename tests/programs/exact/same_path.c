/* Takes the same path natively and under valgrind: its own functions ask nothing of the CPU. */
#include <stdio.h>

#define SEPARATE __attribute__((noinline))
#define COUNT 5000

static unsigned numbers[COUNT];

/* Not static, so that the compiler keeps their names. */
int compare(unsigned a, unsigned b);
void sort(unsigned *items, int count, int (*order)(unsigned, unsigned));
unsigned interpret(unsigned value);
double sum_of_squares(void);

SEPARATE int compare(unsigned a, unsigned b)
{
    return (a > b) - (a < b);
}

SEPARATE void sort(unsigned *items, int count, int (*order)(unsigned, unsigned))
{
    int low = 0;
    for (int i = 1; i < count; i++) {
        if (order(items[i], items[0]) < 0) {
            unsigned moved = items[++low];
            items[low] = items[i];
            items[i] = moved;
        }
    }
    if (count < 2)
        return;
    unsigned pivot = items[0];
    items[0] = items[low];
    items[low] = pivot;
    sort(items, low, order);
    sort(items + low + 1, count - low - 1, order);
}

SEPARATE unsigned interpret(unsigned value)
{
    for (int i = 0; i < COUNT; i++) {
        switch (numbers[i] % 7) {
        case 0:
            value += 3;
            break;
        case 1:
            value *= 5;
            break;
        case 2:
            value ^= value >> 3;
            break;
        case 3:
            value /= 3;
            break;
        case 4:
            value = ~value;
            break;
        default:
            value -= numbers[i];
        }
    }
    return value;
}

SEPARATE double sum_of_squares(void)
{
    double sum = 0;
    for (int i = 0; i < COUNT; i++) {
        double value = numbers[i];
        sum += value * value; /* line: squares */
    }
    return sum;
}

int main(void)
{
    int (*volatile order)(unsigned, unsigned) = compare;
    for (unsigned i = 0, seed = 1; i < COUNT; i++)
        numbers[i] = (seed = seed * 1664525 + 1013904223) >> 8;
    unsigned value = interpret(1);
    sort(numbers, COUNT, order);
    printf("%u %g\n", value, sum_of_squares());
    return 0;
}
