/* A snapshot as lines of text, for the plain blocks and for the live view. */
#pragma once

#include "monitor/sheet.h"

#define CPU_LABEL_WIDTH 10

struct order {
    int column; /* of the CPUs' sheet; -1 for their numbers */
    bool reversed;
};

typedef ARRAY(const struct sheet_row *) row_list;

/* The CPUs that are shown: by number, or the largest value first. */
void panel_list_cpus(const struct snapshot *snapshot, struct order order, row_list *rows);

int panel_column_width(const struct sheet_column *column);
void panel_append_heading(struct text *out, const struct sheet_column *column);
/* A NULL value leaves the cell blank. */
void panel_append_cell(struct text *out, const struct sheet_column *column,
                       const struct value *value);
/* Exactly CPU_LABEL_WIDTH columns; the heading if `row` is NULL. */
void panel_append_cpu_label(struct text *out, const struct sheet_row *row);
/* Drops the spaces at the end of the line, too. */
void panel_end_line(struct text *out);

void panel_append_title(const struct snapshot *snapshot, struct text *out);
/* Every table but that of the CPUs, each in as many pieces as the width makes necessary. With
 * `beside_cpus`, without the columns that the CPUs' table has. */
void panel_append_summary(const struct snapshot *snapshot, int width, bool beside_cpus,
                          struct text *out);

/* All of it, for a pipe or a file. */
void plain_append(const struct snapshot *snapshot, struct order order, struct text *out);
