/* Which catalog metrics the monitor shows, under which names and in which units. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum scope { SCOPE_SYSTEM, SCOPE_SOCKET, SCOPE_CPU, SCOPE_LINK, SCOPE_NUMA, SCOPE_GPU, SCOPES };

/* Where pcm's CSV has a column. */
enum pcm_group {
    BEYOND_PCM,
    PCM_BASIC,
    PCM_CACHE_USE,
    PCM_MEMORY,
    PCM_TOTALS,
    PCM_LINK_TOTALS,
    PCM_CORE_STATES,
    PCM_PACKAGE_STATES,
    PCM_HEADROOM,
    PCM_PACKAGE_ENERGY,
    PCM_DRAM_ENERGY,
    PCM_LINK_IN,
    PCM_LINK_IN_SHARE,
    PCM_LINK_OUT,
    PCM_LINK_OUT_SHARE,
};

struct column_spec {
    /* In a heading, '@' stands for the name of the socket links or of the idle state. */
    const char *heading, *metric;
    unsigned scopes; /* a bit for each */
    enum pcm_group group;
    double unit;             /* CSV divides by it */
    int decimals;            /* in text; or SCALED, for the metric's own value with K, M or G */
    bool rare;               /* most machines lack it, so its absence is not worth a word */
    const char *unless;      /* not shown where this metric is */
    const char *csv_heading; /* where it differs */
};

#define SCALED (-1)

extern const struct column_spec column_specs[];
extern const size_t column_spec_count;

const char *scope_name(enum scope scope);
