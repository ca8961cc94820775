/* Finds the known names that a mistyped one most resembles. */
#pragma once

#include "base/text.h"

#define NEAREST_KEPT 3

struct nearest {
    const char *typed;
    size_t count;
    const char *names[NEAREST_KEPT];
    size_t distances[NEAREST_KEPT];
};

/* The name must outlive the search. */
void nearest_consider(struct nearest *nearest, const char *name);
/* Appends "; did you mean a, b or c?", or nothing if no name was close. */
void nearest_suggest(const struct nearest *nearest, struct text *message);
