/* pcm's columns come first, in pcm's order. All others follow, so that no column of pcm's moves. */
#include "monitor/view/formats.h"

#include "monitor/view/decimal.h"

#include <stdarg.h>
#include <stdio.h>

struct csv_field {
    const struct value *value; /* NULL if it is always missing */
    double unit;
    bool percent_sign;
};

struct layout {
    struct pcm_csv *csv;
    const struct snapshot *snapshot;
    struct text groups, names; /* the two header rows */
    char separator;
    char group[64];
    bool group_written;
    bool *placed[SCOPES]; /* by column */
};

PRINTF_LIKE(2) static void begin_group(struct layout *layout, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(layout->group, sizeof layout->group, format, arguments);
    va_end(arguments);
    layout->group_written = false;
}

/* The old form names a group over its first column only. */
static void add_heading(struct layout *layout, const char *name)
{
    bool blank = layout->csv->semicolons && layout->group_written;
    text_printf(&layout->groups, "%s%c", blank ? "" : layout->group, layout->separator);
    text_printf(&layout->names, "%s%c", name, layout->separator);
    layout->group_written = true;
}

static void add_field(struct layout *layout, enum scope scope, const struct sheet_row *row,
                      size_t index, const char *name)
{
    const struct sheet *sheet = &layout->snapshot->sheets[scope];
    const struct column_spec *spec = sheet->columns.items[index].spec;
    add_heading(layout, name);
    ARRAY_PUSH(layout->csv->fields,
               {&sheet_values(sheet, row)[index], spec->unit,
                spec->group == PCM_LINK_IN_SHARE || spec->group == PCM_LINK_OUT_SHARE});
    layout->placed[scope][index] = true;
}

/* The row's columns of one group, under `name` if that is given. */
static void add_group(struct layout *layout, enum scope scope, const struct sheet_row *row,
                      enum pcm_group group, const char *name)
{
    const struct sheet *sheet = &layout->snapshot->sheets[scope];
    size_t before = layout->csv->fields.count;
    ARRAY_FOR_EACH(column, sheet->columns)
        if (column->spec->group == group)
            add_field(layout, scope, row, column - sheet->columns.items, name ?: column->spec->csv_heading ?: column->heading);
    /* pcm has this one even without a sensor, and old scripts count on it. */
    if (group == PCM_HEADROOM && layout->csv->semicolons && before == layout->csv->fields.count) {
        add_heading(layout, "TEMP");
        ARRAY_PUSH(layout->csv->fields, {0});
    }
}

static void begin_row(struct layout *layout, enum scope scope, const struct sheet_row *row)
{
    if (scope == SCOPE_SYSTEM)
        begin_group(layout, "System");
    else if (scope == SCOPE_SOCKET)
        begin_group(layout, layout->csv->semicolons ? "Socket%d" : "Socket %d", row->id);
    else if (scope == SCOPE_CPU)
        begin_group(layout, "Core%d (Socket%2d)", row->id, row->socket);
    else
        begin_group(layout, scope == SCOPE_GPU ? "GPU %d" : "NUMA %d", row->id);
}

static void add_system(struct layout *layout, const struct sheet_row *row)
{
    for (enum pcm_group group = PCM_BASIC; group <= PCM_DRAM_ENERGY; group++) {
        if (group == PCM_CORE_STATES || group == PCM_PACKAGE_STATES)
            begin_group(layout, "System %s C-States", group == PCM_CORE_STATES ? "Core" : "Pack");
        if (group != PCM_CACHE_USE && group != PCM_HEADROOM)
            add_group(layout, SCOPE_SYSTEM, row, group, NULL);
    }
}

static void add_links(struct layout *layout, const char *direction, enum pcm_group bytes)
{
    const struct sheet *sheets = layout->snapshot->sheets;
    ARRAY_FOR_EACH(socket, sheets[SCOPE_SOCKET].rows) {
        for (int share = 0; share <= 1; share++) {
            begin_group(layout, "SKT%d%s%s", socket->id, direction, share ? " (percent)" : "");
            SHEET_FOR_EACH_SHOWN(link, &sheets[SCOPE_LINK])
            {
                AUTO_FREE char *name = xasprintf("%s%d", layout->snapshot->link_name, link->id);
                if (link->socket == socket->id)
                    add_group(layout, SCOPE_LINK, link, bytes + share, name);
            }
        }
    }
}

static void add_sockets(struct layout *layout)
{
    static const enum pcm_group groups[] = {PCM_BASIC, PCM_CACHE_USE, PCM_MEMORY, PCM_HEADROOM};
    const struct sheet *sockets = &layout->snapshot->sheets[SCOPE_SOCKET];
    SHEET_FOR_EACH_SHOWN(row, sockets)
    {
        begin_row(layout, SCOPE_SOCKET, row);
        for (size_t i = 0; i < COUNT_OF(groups); i++)
            add_group(layout, SCOPE_SOCKET, row, groups[i], NULL);
    }
    add_links(layout, "dataIn", PCM_LINK_IN);
    add_links(layout, "trafficOut", PCM_LINK_OUT);
    SHEET_FOR_EACH_SHOWN(row, sockets)
    {
        begin_group(layout, "SKT%d Core C-State", row->id);
        add_group(layout, SCOPE_SOCKET, row, PCM_CORE_STATES, NULL);
        begin_group(layout, "SKT%d Package C-State", row->id);
        add_group(layout, SCOPE_SOCKET, row, PCM_PACKAGE_STATES, NULL);
    }
    for (enum pcm_group group = PCM_PACKAGE_ENERGY; group <= PCM_DRAM_ENERGY; group++) {
        begin_group(layout, "%s Energy (Joules)", group == PCM_DRAM_ENERGY ? "DRAM" : "Proc");
        SHEET_FOR_EACH_SHOWN(row, sockets)
        {
            AUTO_FREE char *name = xasprintf("SKT%d", row->id);
            add_group(layout, SCOPE_SOCKET, row, group, name);
        }
    }
}

static void add_cores(struct layout *layout)
{
    static const enum pcm_group groups[] = {PCM_BASIC, PCM_CACHE_USE, PCM_CORE_STATES,
                                            PCM_HEADROOM};
    SHEET_FOR_EACH_SHOWN(row, &layout->snapshot->sheets[SCOPE_CPU])
    {
        begin_row(layout, SCOPE_CPU, row);
        for (size_t i = 0; i < COUNT_OF(groups); i++)
            add_group(layout, SCOPE_CPU, row, groups[i], NULL);
    }
}

static void add_the_rest(struct layout *layout, enum scope scope)
{
    const struct sheet *sheet = &layout->snapshot->sheets[scope];
    AUTO_FREE bool *placed = xmemdup(layout->placed[scope], sheet->columns.count + 1);
    SHEET_FOR_EACH_SHOWN(row, sheet)
    {
        begin_row(layout, scope, row);
        for (size_t i = 0; i < sheet->columns.count; i++)
            if (!placed[i])
                add_field(layout, scope, row, i, sheet->columns.items[i].heading);
    }
}

static void begin(struct pcm_csv *csv, const struct snapshot *snapshot, char separator,
                  struct text *out)
{
    struct layout layout = {csv, snapshot, .separator = separator};
    for (enum scope scope = 0; scope < SCOPES; scope++)
        layout.placed[scope] = xcalloc(snapshot->sheets[scope].columns.count + 1, sizeof(bool));
    ARRAY_RESERVE(csv->fields, 1);
    begin_row(&layout, SCOPE_SYSTEM, NULL);
    add_heading(&layout, "Date");
    add_heading(&layout, "Time");
    add_system(&layout, snapshot->sheets[SCOPE_SYSTEM].rows.items);
    add_sockets(&layout);
    add_cores(&layout);
    for (enum scope scope = 0; scope < SCOPES; scope++) {
        if (!snapshot->pcm_columns_only)
            add_the_rest(&layout, scope);
        free(layout.placed[scope]);
    }
    text_printf(out, "%s\n%s\n", layout.groups.bytes, layout.names.bytes);
    text_free(&layout.groups);
    text_free(&layout.names);
}

void csv_append(struct pcm_csv *csv, const struct snapshot *snapshot, struct text *out)
{
    char separator = csv->semicolons ? ';' : ',';
    if (!csv->fields.items)
        begin(csv, snapshot, separator, out);
    append_date_and_time(snapshot, separator, out);
    *text_extend(out, 1) = separator;
    ARRAY_FOR_EACH(field, csv->fields) {
        bool present = field->value && field->value->status != STATUS_UNAVAILABLE;
        if (present)
            decimal_append(out, field->value->number / field->unit);
        if (!present || field->percent_sign)
            text_append(out, present ? "%" : "N/A");
        *text_extend(out, 1) = separator;
    }
    text_append(out, "\n");
}

void csv_free(struct pcm_csv *csv)
{
    ARRAY_FREE(csv->fields);
}
