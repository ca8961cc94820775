/* Fits text into a terminal's columns. Control characters are escaped on the way. */
#pragma once

#include "table/table.h"

#include <stdio.h>

#define TEXT_WIDTH 100

/* Writes `lead`, then the text, breaking at spaces and lining up under its start. */
void layout_paragraph(FILE *out, const char *lead, const char *text);
/* Breaks with backslashes, so that it can still be pasted into a shell. */
void layout_command(FILE *out, const char *command);
void layout_table(FILE *out, const struct table *table, bool featured_only);
/* For rows that are still arriving: a column's width follows from its type and heading alone. */
void layout_live_heading(const struct table *table, FILE *out);
void layout_live_row(const struct table *table, size_t row, FILE *out);
