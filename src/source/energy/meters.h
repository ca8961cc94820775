/* The machine's energy meters: Cray's PM counters, RAPL through perf or powercap, and hwmon. */
#pragma once

#include "base/array.h"
#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

enum meter_kind { METER_NODE, METER_CPU, METER_MEMORY, METER_ACCELERATOR, METER_KINDS };

enum meter_interface {
    METER_CRAY,
    METER_PERF,
    METER_POWERCAP,
    METER_HWMON_ENERGY,
    METER_HWMON_POWER
};

struct meter {
    enum meter_kind kind;
    int index; /* the package or accelerator; -1 if it covers all of its kind */
    enum meter_interface interface;
    /* Since the meters were opened, with wraps undone. NaN while the last reading failed. */
    double joules;

    char *path;
    int descriptor;
    double scale, range; /* joules a count; counts at which it wraps, or 0 */
    double total, last_count;
    int64_t last_time;
};

struct meters {
    ARRAY(struct meter) all;
    /* For a kind that has none: why, with the fix where there is one. */
    struct error missing[METER_KINDS];
    int64_t cray_startup;
};

/* For each kind it takes the best interface that can be read, so nothing is counted twice. With
 * `by_package`, meters that cover several packages at once are passed over. */
void meters_open(struct meters *meters, bool by_package);
/* Call it at least once a minute: RAPL wraps within minutes. */
void meters_read(struct meters *meters);
void meters_close(struct meters *meters);

const char *meter_kind_name(enum meter_kind kind);
const char *meter_interface_name(enum meter_interface interface);

/* For find.c: one reading in the meter's own counts. */
bool meter_read_count(const struct meter *meter, double *count);
