/* single SECONDS: one hot static function, right after an exported one. */
#include "spin.h"

#include <stdio.h>
#include <stdlib.h>

void exported_neighbour(void);

DISTINCT void exported_neighbour(void)
{
    puts("done");
}

DISTINCT static void hidden_hot(double seconds)
{
    SPIN(seconds);
}

int main(int argc, char **argv)
{
    hidden_hot(argc > 1 ? strtod(argv[1], NULL) : 0);
    exported_neighbour();
    return 0;
}
