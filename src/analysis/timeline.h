/* Each layout of time series becomes the table NAME_timeline, whatever its columns. */
#pragma once

#include "analysis/run.h"

/* Adds the series' latest point, if its table is wanted. */
void timeline_add_point(struct run *run, const struct node *node, const struct node_series *series);

/* For a table that is not the run's. */
struct table *timeline_new(const char *name, const struct node_layout *layout);
void timeline_add_row(struct table *table, const struct node *node,
                      const struct node_series *series);
