/* --format and --output of `run`: joins the recorder to live analysis, and writes the rows. */
#pragma once

#include "cli/options.h"
#include "recorder/run.h"

/* Says what is wrong and gives false. With neither option, it leaves the request alone. */
bool stream_prepare(const struct option_values *format, const struct option_values *output,
                    struct run_request *request);
