#include "metric/generic_events.h"

#include "base/macros.h"

#include <ctype.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>

#define HARDWARE(event) PERF_COUNT_HW_##event, PERF_TYPE_HARDWARE, false
#define SOFTWARE(event) PERF_COUNT_SW_##event, PERF_TYPE_SOFTWARE, false
#define KERNEL(event) PERF_COUNT_SW_##event, PERF_TYPE_SOFTWARE, true
#define TIME 0, GENERIC_TYPE_TIME, false

static const struct generic_event plain_events[] = {
    {"cycles", "Core clock cycles while not halted", HARDWARE(CPU_CYCLES)},
    {"instructions", "Instructions retired", HARDWARE(INSTRUCTIONS)},
    {"ref-cycles", "Cycles at the nominal frequency while not halted", HARDWARE(REF_CPU_CYCLES)},
    {"branches", "Branch instructions", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-misses", "Mispredicted branches", HARDWARE(BRANCH_MISSES)},
    {"cache-references", "Accesses to a cache level that the kernel picks",
     HARDWARE(CACHE_REFERENCES)},
    {"cache-misses", "Misses in that cache level", HARDWARE(CACHE_MISSES)},
    {"bus-cycles", "Bus clock cycles", HARDWARE(BUS_CYCLES)},
    {"stalled-cycles-frontend", "Cycles with nothing to issue", HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"stalled-cycles-backend", "Cycles with no room to issue", HARDWARE(STALLED_CYCLES_BACKEND)},
    {"task-clock", "Nanoseconds that tasks ran", SOFTWARE(TASK_CLOCK)},
    {"cpu-clock", "Nanoseconds on the CPU's own timer", SOFTWARE(CPU_CLOCK)},
    {"page-faults", "Page faults", SOFTWARE(PAGE_FAULTS)},
    {"minor-faults", "Page faults served from memory", SOFTWARE(PAGE_FAULTS_MIN)},
    {"major-faults", "Page faults that waited for storage", SOFTWARE(PAGE_FAULTS_MAJ)},
    {"alignment-faults", "Unaligned accesses fixed by the kernel", SOFTWARE(ALIGNMENT_FAULTS)},
    {"emulation-faults", "Instructions emulated by the kernel", SOFTWARE(EMULATION_FAULTS)},
    {"context-switches", "Switches from one task to another", KERNEL(CONTEXT_SWITCHES)},
    {"cpu-migrations", "Moves of a task to another CPU", KERNEL(CPU_MIGRATIONS)},
    {"duration_time", "Elapsed seconds", TIME},
    {"user_time", "CPU seconds in user mode", TIME},
    {"system_time", "CPU seconds in the kernel", TIME},
};

static const char *const synonyms[][2] = {
    {"cpu-cycles", "cycles"},
    {"branch-instructions", "branches"},
    {"idle-cycles-frontend", "stalled-cycles-frontend"},
    {"idle-cycles-backend", "stalled-cycles-backend"},
    {"faults", "page-faults"},
    {"cs", "context-switches"},
    {"migrations", "cpu-migrations"},
};

/* Both in the kernel's order. An odd access is the miss of the one before it. */
static const char *const caches[] = {"L1-dcache", "L1-icache", "LLC", "dTLB",
                                     "iTLB",      "branch",    "node"};
static const char *const accesses[] = {"loads",        "load-misses", "stores",
                                       "store-misses", "prefetches",  "prefetch-misses"};

/* What follows the word in the name, or NULL if the name does not start with it. */
static const char *after(const char *name, const char *word)
{
    for (; *word; name++, word++)
        if (tolower((unsigned char)*name) != tolower(*word) && !(*name == '_' && *word == '-'))
            return NULL;
    return name;
}

static bool is_spelled(const char *name, const char *word)
{
    const char *rest = name ? after(name, word) : NULL;
    return rest && !*rest;
}

bool generic_event_at(size_t index, struct generic_event *event)
{
    if (index < COUNT_OF(plain_events)) {
        *event = plain_events[index];
        return true;
    }
    index -= COUNT_OF(plain_events);
    size_t cache = index / COUNT_OF(accesses), access = index % COUNT_OF(accesses);
    if (cache >= COUNT_OF(caches))
        return false;
    *event = (struct generic_event){
        .description = "A cache event, if the kernel has one of this name for the CPU",
        .type = PERF_TYPE_HW_CACHE,
        .config = cache | access / 2 << 8 | access % 2 << 16,
    };
    snprintf(event->name, sizeof event->name, "%s-%s", caches[cache], accesses[access]);
    return true;
}

static size_t index_of(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (is_spelled(name, synonyms[i][0]))
            name = synonyms[i][1];
    for (size_t i = 0; i < COUNT_OF(plain_events); i++)
        if (is_spelled(name, plain_events[i].name))
            return i;
    for (size_t cache = 0; cache < COUNT_OF(caches); cache++) {
        const char *rest = after(name, caches[cache]);
        for (size_t access = 0; rest && access < COUNT_OF(accesses); access++)
            if (is_spelled(after(rest, "-"), accesses[access]))
                return COUNT_OF(plain_events) + cache * COUNT_OF(accesses) + access;
    }
    return SIZE_MAX;
}

bool generic_event_find(const char *name, struct generic_event *event)
{
    struct generic_event unused;
    return generic_event_at(index_of(name), event ? event : &unused);
}
