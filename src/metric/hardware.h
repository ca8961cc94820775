/* What metrics need to know about a CPU or a GPU: read from this machine, or given as plain data
 * so that a saved run can be evaluated anywhere. */
#pragma once

#include "base/error.h"
#include "base/pool.h"

struct hardware_constant {
    const char *name;
    double value;
};

struct hardware {
    const char *kind;     /* the catalog's folder: "cpu" or "gpu" */
    const char *id;       /* a CPU's id as perf writes it, or a GPU's chip */
    const char *features; /* words between spaces; NULL if not known, which assumes all */
    ARRAY(struct hardware_constant) constants;
    struct pool pmus, core_pmus;
    /* Otherwise every PMU that is asked for is taken to exist. */
    bool pmus_known;
    /* In lower case: the kernel's events as "pmu/event", or a GPU's counters. */
    struct pool events;
    /* It is this machine: events can be encoded, and costly facts are read on first use. */
    bool live;
    bool topology_read, events_read;
    struct pool strings;
};

/* Reads a few small files, under FLOPSIGHT_SYSROOT if that is set. */
struct hardware *hardware_of_this_machine(void);
/* Reads nothing. Add what else is known with the functions below. */
struct hardware *hardware_new(const char *kind, const char *id);
void hardware_free(struct hardware *hardware);

/* All of it as one line of JSON, to be saved with a run. For this machine it reads the topology,
 * a file for each core, so call it once the job has started. The caller frees the string. */
char *hardware_save(struct hardware *hardware);
int hardware_restore(const char *saved, struct hardware **restored, struct error *error);

/* Expressions read a constant as #name, in any letter case. */
void hardware_set_constant(struct hardware *hardware, const char *name, double value);
/* Sets it unless it is known already. */
void hardware_suggest_constant(struct hardware *hardware, const char *name, double value);
bool hardware_get_constant(struct hardware *hardware, const char *name, double *value);
void hardware_add_pmu(struct hardware *hardware, const char *name, bool core);
void hardware_add_event(struct hardware *hardware, const char *name);

/* Fills in `events` for this machine, once: a large server has hundreds of PMUs to look at. */
void hardware_read_events(struct hardware *hardware);
bool hardware_lists_event(const struct hardware *hardware, const char *name);
bool hardware_has_feature(const struct hardware *hardware, const char *feature);
bool hardware_pmu_is_core(const struct hardware *hardware, const char *pmu);
/* perf's strcmp_cpuid_str(): the same x86 model, or the same Arm part at that revision or later. */
bool hardware_id_matches(const struct hardware *hardware, const char *id);

static inline bool hardware_is_hybrid(const struct hardware *hardware)
{
    return hardware->core_pmus.strings.count > 1;
}
