/* Counts for the whole machine: each PMU on each of the CPUs that it asks for. */
#pragma once

#include "host/topology.h"
#include "source/counters/counting.h"

/* One PMU on one CPU. */
struct pmu_unit {
    const char *pmu;
    int cpu, socket;
    bool shared; /* it stands for a core, a cache or a socket */
    /* Its slots are these of the whole plan. */
    size_t first_slot, slot_count;
    /* For each, the count between the last two reads. */
    struct count *counts;
    /* Its clock has stopped, which is what a CPU's going offline does, for good. */
    bool stopped;

    struct counting *counting;
    struct reading *readings, *earlier;
};

struct machine_counters {
    struct plan *plan;
    /* Those of the plan, with the reason where an event could not be opened at all. */
    struct count_column *columns;
    ARRAY(struct pmu_unit) units;
    ARRAY(struct plan *) plans_by_pmu;
    struct pool failures;
};

/* An engine for this machine that knows the machine.* metrics too. */
int machine_engine_new(struct engine **made, struct error *error);

/* Never fails. PMUs that are not shared are opened on the topology's CPUs. */
void machine_counters_open(struct machine_counters *counters, struct engine *engine,
                           const struct selection *metrics, const struct topology *topology);
void machine_counters_close(struct machine_counters *counters);

/* Whether holding that many more would leave too few for reading sysfs and writing output. */
bool descriptors_are_short(int needed);

void pmu_unit_read(struct pmu_unit *unit);
void pmu_unit_reopen(struct pmu_unit *unit);
