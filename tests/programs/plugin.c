#include "spin.h"

void HOT_FUNCTION(double seconds);
void plugin_run(double seconds);

DISTINCT void HOT_FUNCTION(double seconds)
{
    SPIN(seconds);
}

void plugin_run(double seconds)
{
    HOT_FUNCTION(seconds);
}
