/* The output formats. Each draws any table, so a new table needs no work here. */
#pragma once

#include "table/report.h"

#include <stdio.h>

struct renderer {
    const char *name;
    /* The table to draw when none is named. NULL: the format draws the whole report. */
    const char *default_table;
    bool only_default_table;
    /* Whether the whole report includes the tables that a summary leaves out. */
    bool draws_every_table;
    /* `table` is NULL for the whole report. */
    void (*draw)(const struct report *report, const struct table *table, FILE *out);
};

extern const struct renderer text_renderer, json_renderer, csv_renderer, folded_renderer;
/* Ends with NULL. */
extern const struct renderer *const all_renderers[];

/* Draws a table whose rows are still arriving. No line depends on another row. */
struct row_renderer {
    const char *name, *extension;
    /* What comes before the first row. It may be drawn again. */
    void (*heading)(const struct table *table, FILE *out);
    void (*row)(const struct table *table, size_t row, FILE *out);
};

/* JSON is one object a line. Text has the columns with a heading, however wide that makes it. */
extern const struct row_renderer csv_row_renderer, json_row_renderer, text_row_renderer;
/* Ends with NULL. */
extern const struct row_renderer *const all_row_renderers[];

/* A table by itself, as a JSON array of objects. */
void json_draw_rows(const struct table *table, FILE *out);
/* A table by itself, with a paragraph for each cell instead of a line for each row. */
void text_draw_in_full(const struct table *table, FILE *out);
