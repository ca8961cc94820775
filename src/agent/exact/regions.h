/* Which memory is executable, and which of it can change without a system call. All of this needs
 * the engine's lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct region {
    uint64_t start, end;
    uint32_t mapping; /* in the image */
    bool readable;
    bool may_change; /* it is writable, or shared with a mapping that may be */
};

enum region_answer { REGION_FOUND, REGION_NOT_EXECUTABLE, REGION_UNKNOWN };

bool regions_start(void);
enum region_answer regions_find(uint64_t address, struct region *found);
/* Forgets the range, and calls `visit` for each part of it that was known. */
void regions_forget(uint64_t start, uint64_t end, void (*visit)(uint64_t start, uint64_t end));
