#include "analysis/timeline.h"

#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define SUFFIX "_timeline"

static const struct column node_columns[] = {{"host", "Host", COLUMN_NAME},
                                             {"seconds", "Time\ns", COLUMN_SECONDS}};
static const struct column process_columns[] = {{"pid", "Pid", COLUMN_ID},
                                                {"rank", "Rank", COLUMN_ID}};
static const struct column gpu_columns[] = {{"gpu", "GPU", COLUMN_ID}};

static const struct column meter_columns[] = {{"meter", "Meter", COLUMN_TEXT},
                                              {"index", "Index", COLUMN_ID}};

static enum column_type type_of(const char *unit)
{
    return equals(unit, "B")   ? COLUMN_BYTES
           : equals(unit, "s") ? COLUMN_SECONDS
           : equals(unit, "%") ? COLUMN_PERCENT
           : *unit             ? COLUMN_REAL
                               : COLUMN_COUNT;
}

/* "resident_peak_bytes" gives "Resident" over "peak". */
static void add_column(struct table *table, const char *key, enum column_type type, bool shown)
{
    AUTO_FREE char *heading = xstrdup(key);
    char *last = strrchr(heading, '_');
    if (last && (type == COLUMN_BYTES || type == COLUMN_PERCENT))
        *last = '\0';
    for (char *gap, kind = '\n'; (gap = strchr(heading, '_')); kind = ' ')
        *gap = kind;
    heading[0] = (char)toupper((unsigned char)heading[0]);
    table_add_column(table, (struct column){key, shown ? heading : NULL, type});
}

/* A counter gets its rate beside it. Seconds a second are a percentage of one CPU. */
static void add_columns(struct table *table, const struct series_column *column)
{
    bool counter = column->kind == REC__LAYOUT__COLUMN__KIND__COUNTER,
         time = equals(column->unit, "s");
    add_column(table, column->name, type_of(column->unit), !(counter && time));
    if (!counter)
        return;
    size_t stem =
        strlen(column->name) - (ends_with(column->name, "_seconds") ? strlen("_seconds") : 0);
    AUTO_FREE char *key =
        xasprintf("%.*s_%s", (int)stem, column->name, time ? "percent" : "per_second");
    add_column(table, key, time ? COLUMN_PERCENT : COLUMN_REAL,
               time || equals(column->name, "joules"));
}

struct table *timeline_new(const char *name, const struct node_layout *layout)
{
    AUTO_FREE char *title =
        xasprintf("Each %s over time", equals(layout->name, LAYOUT_GPU) ? "GPU" : layout->name);
    struct table *table = table_new(name, title, node_columns, COUNT_OF(node_columns));
    for (size_t i = 0;
         layout->scope == REC__LAYOUT__SCOPE__PROCESS && i < COUNT_OF(process_columns); i++)
        table_add_column(table, process_columns[i]);
    if (layout->scope == REC__LAYOUT__SCOPE__GPU)
        table_add_column(table, gpu_columns[0]);
    for (size_t i = 0; layout->scope == REC__LAYOUT__SCOPE__METER && i < COUNT_OF(meter_columns);
         i++)
        table_add_column(table, meter_columns[i]);
    ARRAY_FOR_EACH(column, layout->columns)
        add_columns(table, column);
    table_set_note(table, "Time counts from the start on each host. Percentages cover the time "
                          "since the row before.");
    return table;
}

static struct table *timeline_for(struct run *run, const struct node_layout *layout)
{
    char name[128];
    if (!run->request->every_table && !run->request->table)
        return NULL;
    snprintf(name, sizeof name, "%s" SUFFIX, layout->name);
    if (!run_wants_table(run, name))
        return NULL;
    ARRAY_FOR_EACH(table, run->timelines)
        if (equals((*table)->name, name))
            return *table;
    return *ARRAY_PUSH(run->timelines, timeline_new(name, layout));
}

void timeline_add_point(struct run *run, const struct node *node, const struct node_series *series)
{
    struct table *table = timeline_for(run, &node->layouts.items[series->layout]);
    if (table)
        timeline_add_row(table, node, series);
}

void timeline_add_row(struct table *table, const struct node *node,
                      const struct node_series *series)
{
    const struct node_layout *layout = &node->layouts.items[series->layout];
    ARRAY(struct cell) cells = {0};
    ARRAY_PUSH(cells, cell_text(node->host));
    ARRAY_PUSH(cells, cell_number(series->time));
    if (layout->scope == REC__LAYOUT__SCOPE__PROCESS) {
        const struct node_process *process = &node->processes.items[series->owner];
        int32_t rank = node_process_rank(node, process);
        ARRAY_PUSH(cells, cell_number(process->pid));
        ARRAY_PUSH(cells, cell_if(rank != NO_RANK, rank));
    }
    if (layout->scope == REC__LAYOUT__SCOPE__GPU)
        ARRAY_PUSH(cells, cell_number(node->gpus.items[series->owner].index));
    if (layout->scope == REC__LAYOUT__SCOPE__METER) {
        const struct node_meter *meter = &node->meters.items[series->owner];
        ARRAY_PUSH(cells, cell_text(meter->kind));
        ARRAY_PUSH(cells, cell_if(meter->index >= 0, meter->index));
    }
    for (size_t i = 0; i < layout->columns.count; i++) {
        const struct series_column *column = &layout->columns.items[i];
        ARRAY_PUSH(cells, cell_number(series->columns[i].now));
        if (column->kind == REC__LAYOUT__COLUMN__KIND__COUNTER)
            ARRAY_PUSH(cells, cell_number(series->columns[i].rate *
                                          (equals(column->unit, "s") ? 100 : 1)));
    }
    /* Nodes that ran different releases may disagree on a layout. */
    if (cells.count == table->columns.count)
        table_add_row(table, false, cells.items);
    ARRAY_FREE(cells);
}

static void report_timelines(void *state UNUSED, struct run *run, struct report *report)
{
    ARRAY_FOR_EACH(table, run->timelines)
        ARRAY_PUSH(report->tables, *table);
    run->timelines.count = 0;
    for (const char *const *name = large_tables; *name; name++)
        if (ends_with(*name, SUFFIX) && run_wants_table(run, *name) &&
            !report_find_table(report, *name))
            report_add_table(report, *name, "This run has no such time series", node_columns,
                             COUNT_OF(node_columns));
}

const struct topic timeline_topic = {.report = report_timelines};
