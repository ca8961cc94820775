#include "record/series.h"

#include "base/clock.h"
#include "base/memory.h"

static void write_layout(struct record_writer *writer, struct series_layout *layout)
{
    AUTO_FREE Rec__Layout__Column *columns = xcalloc(layout->column_count, sizeof *columns);
    AUTO_FREE Rec__Layout__Column **pointers = xcalloc(layout->column_count, sizeof *pointers);
    for (size_t i = 0; i < layout->column_count; i++) {
        rec__layout__column__init(&columns[i]);
        columns[i].name = (char *)layout->columns[i].name;
        columns[i].unit = (char *)layout->columns[i].unit;
        columns[i].kind = layout->columns[i].kind;
        columns[i].scale = layout->columns[i].scale;
        pointers[i] = &columns[i];
    }
    Rec__Layout record = REC__LAYOUT__INIT;
    record.name = (char *)layout->name;
    record.scope = layout->scope;
    record.columns = pointers;
    record.n_columns = layout->column_count;
    layout->number = record_write(writer, &record.base);
}

void series_append(struct record_writer *writer, struct series_layout *layout,
                   struct series *series, uint32_t owner, int64_t clock_time, const int64_t *values)
{
    if (!layout->number)
        write_layout(writer, layout);
    if (!series->number) {
        Rec__Series record = REC__SERIES__INIT;
        record.layout = layout->number;
        record.owner = owner;
        series->number = record_write(writer, &record.base);
        series->last_values = xcalloc(layout->column_count, sizeof *series->last_values);
    }

    AUTO_FREE int64_t *steps = xcalloc(layout->column_count, sizeof *steps);
    AUTO_FREE uint32_t *missing = xcalloc(layout->column_count, sizeof *missing);
    Rec__Point point = REC__POINT__INIT;
    point.series = series->number;
    point.time_us = record_time(writer, clock_time) / MICROSECOND - series->last_time_us;
    point.values = steps;
    point.n_values = layout->column_count;
    point.missing = missing;
    series->last_time_us += point.time_us;
    for (uint32_t i = 0; i < layout->column_count; i++) {
        if (values[i] == SERIES_MISSING) {
            missing[point.n_missing++] = i;
            continue;
        }
        steps[i] = values[i] - series->last_values[i];
        series->last_values[i] = values[i];
    }
    record_write(writer, &point.base);
}

void series_free(struct series *series)
{
    free(series->last_values);
    *series = (struct series){0};
}
