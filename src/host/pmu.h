/* The kernel's performance monitoring units, as sysfs describes them. */
#pragma once

#include "base/error.h"
#include "base/pool.h"
#include "base/text.h"

/* perf_event_attr's config, config1 and config2. */
#define PMU_CONFIG_WORDS 3

/* Adds the names of all PMUs, in natural order. */
void pmu_list(struct pool *names);
/* Adds the names of the events that the kernel defines for a PMU. */
void pmu_list_events(const char *pmu, struct pool *names);

/* Whether it counts the work of CPU cores. A hybrid CPU has one such PMU for each kind of core. */
bool pmu_is_core(const char *pmu);
/* For perf_event_attr's type. */
bool pmu_read_type(const char *pmu, uint32_t *type);
/* The CPUs on which to open it, as a kernel list; false if any CPU will do. `shared` tells a PMU
 * that serves a socket or a die, and so cannot count for one process. */
bool pmu_read_cpus(const char *pmu, struct text *cpus, bool *shared);
/* The kernel's definition of a named event, such as "event=0x3c". */
bool pmu_read_event(const char *pmu, const char *event, struct text *terms);

/* Puts a term's value into the bits that the PMU's format gives it. */
int pmu_encode_term(const char *pmu, const char *term, uint64_t value,
                    uint64_t config[PMU_CONFIG_WORDS], struct error *error);

/* The watchdog keeps one counter of every core for itself. */
bool pmu_watchdog_is_on(void);
