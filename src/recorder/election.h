/* Finds the node's recorder, or starts it. Whoever binds the run's socket name first has won, and
 * the name is free again the moment that the recorder dies. */
#pragma once

#include "base/error.h"
#include "recorder/identity.h"

/* Gives a link to a recorder, and sets `started` to its pid if this call made it. Each `overflow`
 * number has a recorder of its own, for ranks that the one before had no room for. */
int election_connect(const struct run_request *request, const struct run_identity *identity,
                     unsigned overflow, pid_t *started, struct error *error);
