/* Decides what the agents count on each GPU. */
#pragma once

#include "channel/gpu_entry.h"
#include "metric/request.h"
#include "source/source.h"

/* Leaves the plan empty if there is nothing to count. */
int cuda_plan_counters(const char *chip, const char *list, struct gpu_plan *plan,
                       struct error *error);
/* Whether --gpus, which may be NULL, includes that GPU. */
bool cuda_is_watched(const char *gpus, const char *uuid);
/* Adds the names in --counters that are an NVIDIA GPU's to `claimed`, and gives them as a list that
 * the pool owns. */
const char *cuda_claim_counters(const struct metric_request *request, struct pool *claimed);
