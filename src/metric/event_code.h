/* An event as perf_event_open() wants it. */
#pragma once

#include "host/pmu.h"
#include "metric/generic_events.h"

#define EVENT_MODIFIERS "ukhGHIpPW"

struct event_code {
    uint32_t type;
    uint64_t config[PMU_CONFIG_WORDS];
    bool exclude_user, exclude_kernel, exclude_hypervisor;
    bool exclude_guest, exclude_host, exclude_idle;
    /* The modes were not asked for, so user mode alone will do if the kernel allows no more. */
    bool may_exclude_kernel;
};

/* From terms such as "event=0xc7,umask=1,edge" and modifiers such as "u", with this machine's
 * formats. A generic event, or NULL, gives the starting point. A later term replaces an earlier. */
int event_encode(const char *pmu, bool hybrid, const struct generic_event *generic,
                 const char *terms, const char *modifiers, struct event_code *code,
                 struct error *error);

/* "r" and 1 to 16 hexadecimal digits. */
bool event_parse_raw(const char *name, uint64_t *config);

/* Asks libpfm4, which is loaded on the first call. False if it is absent or does not know. */
bool libpfm_encode(const char *name, struct event_code *code);
