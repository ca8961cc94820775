/* Measures one loop of this program, with metrics from the catalog and one of its own.
 *
 *     cc region.c $(pkg-config --cflags --libs flopsight) -o region */
#include <flopsight/flopsight.h>

#include <stdio.h>

#define LENGTH (1 << 20)

static double a[LENGTH], b[LENGTH], c[LENGTH];

static void print_region(struct flopsight_region *region)
{
    size_t count;
    const struct flopsight_value *values = flopsight_region_values(region, &count);
    printf("%s\n", flopsight_region_name(region));
    for (const struct flopsight_value *value = values; value < values + count; value++) {
        if (value->status == FLOPSIGHT_UNAVAILABLE)
            printf("  %-20s unavailable: %s\n", value->name, value->reason);
        else
            printf("  %-20s %.10g %s%s\n", value->name, value->value, value->unit,
                   value->status == FLOPSIGHT_ESTIMATED ? " (estimated)" : "");
    }
}

int main(void)
{
    const struct flopsight_metric fault_rate = {
        .name = "fault_rate",
        .expression = "page-faults / duration_time",
        .unit = "faults/s",
        .usage = FLOPSIGHT_RATE,
    };
    const char *metrics = "cpu.flops.total,cpu.ipc,duration_time,page-faults,fault_rate";
    struct flopsight_error error;
    struct flopsight_engine *engine;
    struct flopsight_region *region;
    if (flopsight_open(NULL, &engine, &error) < 0 ||
        flopsight_define(engine, &fault_rate, &error) < 0 ||
        flopsight_region_new(engine, "triad", metrics, &region, &error) < 0) {
        fprintf(stderr, "%s\n", error.message);
        flopsight_close(engine);
        return 1;
    }

    for (int i = 0; i < LENGTH; i++)
        b[i] = c[i] = i;
    flopsight_region_begin(region);
    for (int i = 0; i < LENGTH; i++)
        a[i] = b[i] + 3 * c[i];
    flopsight_region_end(region);

    print_region(region);
    flopsight_region_free(region);
    flopsight_close(engine);
    return a[LENGTH - 1] == 4.0 * (LENGTH - 1) ? 0 : 1;
}
