/* Reads one file of a run, a frame at a time. */
#pragma once

#include "base/error.h"
#include "record/format.h"

#include <stdbool.h>

/* The record is valid during the call. Returning false ends the reading. */
typedef bool record_visitor(void *context, const Rec__Record *record);

/* Visits every record up to the first damage. Gives 0 at a clean end, -ENODATA if the file stops
 * inside a frame, -EBADMSG for other damage, and -EPROTO for a version that is too new. */
int record_read_file(const char *path, record_visitor *visit, void *context, struct error *error);
