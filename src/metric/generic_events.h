/* The events that Linux names itself, whatever the CPU. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GENERIC_NAME_LIMIT 40

struct generic_event {
    char name[GENERIC_NAME_LIMIT];
    const char *description;
    uint64_t config;
    uint32_t type;
    /* It happens only in the kernel, so a count of user mode alone would be a false zero. */
    bool in_kernel;
};

/* The type of the times that no counter gives: whoever measures supplies them. */
#define GENERIC_TYPE_TIME UINT32_MAX

/* Any letter case, with '_' for '-'. `event` may be NULL. */
bool generic_event_find(const char *name, struct generic_event *event);
/* For listing them all; false past the last. */
bool generic_event_at(size_t index, struct generic_event *event);
