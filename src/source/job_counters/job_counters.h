/* Counts events for each launch and all that it starts. `flopsight run` opens the counters, so they
 * outlive a recorder; the recorder reads them. */
#pragma once

#include "metric/plan.h"
#include "metric/request.h"
#include "source/source.h"

struct counter_setup {
    struct engine *engine; /* NULL if nothing is counted */
    struct selection selection;
    bool includes_default;
    struct plan *plan;
    struct error why_not;
};

/* Fails only for a mistake in the request. Fills in the options' part. */
int counter_setup_prepare(struct counter_setup *setup, const struct metric_request *request,
                          struct source_options *options, struct error *error);
void counter_setup_free(struct counter_setup *setup);

extern const struct source_ops job_counters_source;
