/* The node's recorder: a process of its own, so that it can outlive the rank that started it. */
#pragma once

#include "recorder/identity.h"

/* Call in a fresh child of `flopsight run`, with a connection already waiting on the listener. */
_Noreturn void recorder_main(const struct run_request *request, const struct run_identity *identity,
                             int listener);
