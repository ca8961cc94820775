/* Reads the extended attribute lustre.lov, in its plain and composite forms. */
#pragma once

#include "base/array.h"

#include <stdbool.h>
#include <stdint.h>

#define LUSTRE_TO_END UINT64_MAX

/* One stretch of a file. A plain layout has one. */
struct lustre_part {
    uint64_t start, end;
    uint32_t mirror, stripe_size;
    int32_t stripe_count; /* -1: all OSTs */
    bool on_metadata_target;
    ARRAY(uint32_t) osts; /* empty until the file has reached this part */
};

typedef ARRAY(struct lustre_part) lustre_layout;

/* False for a layout that is damaged, or has no stripes. Free the layout either way. */
bool lustre_parse(const uint8_t *bytes, size_t size, lustre_layout *layout);
void lustre_layout_free(lustre_layout *layout);
