/* Live rows of metrics: each one's total so far, and beside it the last interval's rate or value.
 */
#pragma once

#include "analysis/amd_model.h"
#include "analysis/node.h"
#include "table/table.h"

/* Builds a table of one row, a column and its cell at a time. */
struct live_builder {
    struct table *table;
    ARRAY(struct cell) cells;
};

void live_builder_add(struct live_builder *builder, struct column column, struct cell cell);
/* `key` names the columns. With `with_total` false, the table has that column already. */
void live_builder_add_metric(struct live_builder *builder, const struct metric *metric,
                             const char *key, bool with_total, double total, double interval,
                             double seconds);
/* Adds the least share of time that was counted for any of the values. */
void live_builder_add_coverage(struct live_builder *builder, const struct value *values,
                               size_t count);
/* Gives the table, to be freed. */
struct table *live_builder_finish(struct live_builder *builder);

/* An AMD GPU's last sample, starting with the columns of fp64_monitor's CSV. */
struct table *live_amd_sample(const struct node *node, const struct device_counts *device,
                              const struct amd_model *model);
