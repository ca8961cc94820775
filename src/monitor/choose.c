/* Decides which columns a machine gives, and says why the others are left out. */
#include "monitor/state.h"

#include <string.h>

static const char *absence_of(const struct monitor *monitor, enum input input)
{
    if (input == INPUT_PACKAGE_JOULES || input == INPUT_DRAM_JOULES)
        return monitor->meters.missing[input == INPUT_DRAM_JOULES ? METER_MEMORY : METER_CPU]
            .message;
    return input_absence(input);
}

static struct evaluator *new_evaluator(struct monitor *monitor, enum scope scope,
                                       const struct selection *metrics)
{
    AUTO_FREE struct count_column *columns = xcalloc(monitor->width, sizeof *columns);
    for (enum input input = 0; input < INPUT_COUNT; input++) {
        bool found = false;
        for (size_t row = 0; !found && row < monitor->snapshot.sheets[scope].rows.count; row++)
            found = counts_of(monitor, scope, row)[input].coverage > 0;
        columns[input] = (struct count_column){monitor->input_names[input], UINT32_MAX,
                                               found ? NULL : absence_of(monitor, input)};
    }
    for (size_t slot = 0; slot < monitor->width - INPUT_COUNT; slot++) {
        columns[INPUT_COUNT + slot] = monitor->counters.columns[slot];
        if (scope == SCOPE_CPU && !monitor->slot_of_cpus[slot] &&
            !columns[INPUT_COUNT + slot].failure)
            columns[INPUT_COUNT + slot].failure = "it is counted for many CPUs at once";
    }
    return evaluator_new(monitor->engine, metrics, columns, monitor->width);
}

static bool shows(const struct sheet *sheet, const char *metric)
{
    ARRAY_FOR_EACH(column, sheet->columns)
        if (equals(column->spec->metric, metric))
            return true;
    return false;
}

static struct sheet_column describe(struct monitor *monitor, size_t index)
{
    const struct column_spec *spec = &column_specs[index];
    struct sheet_column column = {spec, monitor->metrics[index], spec->heading, NULL};
    const char *mark = strchr(spec->heading, '@');
    if (!mark)
        return column;
    if (spec->group != PCM_LINK_TOTALS)
        column.idle_state = monitor->idle_states[strtol(strrchr(spec->metric, '.') + 1, NULL, 10)];
    const char *name =
        spec->group == PCM_LINK_TOTALS ? monitor->snapshot.link_name : column.idle_state;
    AUTO_FREE char *heading =
        xasprintf("%.*s%s%s", (int)(mark - spec->heading), spec->heading, name ?: "", mark + 1);
    column.heading = pool_keep(&monitor->strings, heading);
    return column;
}

static bool is_candidate(const struct monitor *monitor, enum scope scope, size_t index)
{
    return monitor->metrics[index] && column_specs[index].scopes & 1U << scope;
}

void choose_columns(struct monitor *monitor, enum scope scope)
{
    struct sheet *sheet = &monitor->snapshot.sheets[scope];
    struct ledger *ledger = &monitor->ledgers[scope];
    size_t rows = sheet->rows.count;
    if (!rows || monitor->request->hidden[scope])
        return;
    struct selection candidates = {0}, chosen = {0};
    for (size_t i = 0; i < column_spec_count; i++)
        if (is_candidate(monitor, scope, i))
            ARRAY_PUSH(candidates, monitor->metrics[i]);
    struct evaluator *trial = new_evaluator(monitor, scope, &candidates);
    sheet->values = xcalloc(rows * candidates.count + 1, sizeof *sheet->values);
    evaluate(trial, ledger->counts, rows, sheet->values);

    const struct value *values = sheet->values;
    for (size_t i = 0; i < column_spec_count; i++) {
        if (!is_candidate(monitor, scope, i))
            continue;
        bool available = false,
             replaced = column_specs[i].unless && shows(sheet, column_specs[i].unless);
        for (size_t row = 0; row < rows; row++)
            available |= values[row * candidates.count].status != STATUS_UNAVAILABLE;
        if (available || replaced)
            monitor->absences[i] = "";
        else if (!monitor->absences[i])
            monitor->absences[i] = pool_keep(&monitor->strings, values->reason);
        values++;
        if (!available || replaced)
            continue;
        ARRAY_PUSH(sheet->columns, describe(monitor, i));
        ARRAY_PUSH(chosen, monitor->metrics[i]);
        for (enum input input = 0; input < INPUT_COUNT; input++)
            monitor->input_wanted[input] |=
                !!strstr(monitor->metrics[i]->formula, monitor->input_names[input]);
    }
    evaluator_free(trial);
    ledger->evaluator = new_evaluator(monitor, scope, &chosen);
    ARRAY_FREE(candidates);
    ARRAY_FREE(chosen);
}

/* The reasons for a missing PMU differ only in its name, and have one fix. */
static const char *reason_for(const struct monitor *monitor, size_t index)
{
    const char *reason = monitor->absences[index];
    if (!reason || !*reason || column_specs[index].rare)
        return NULL;
    return strstr(reason, "no PMU named")
               ? "the kernel offers no uncore or MSR counters for them, which need bare metal and "
                 "the drivers intel-uncore and intel-cstate, or amd-uncore"
               : reason;
}

void explain_left_out(struct monitor *monitor)
{
    AUTO_TEXT struct text line = {0};
    struct pool reasons = {0};
    for (size_t i = 0; i < column_spec_count; i++)
        if (reason_for(monitor, i))
            pool_add(&reasons, reason_for(monitor, i));
    ARRAY_FOR_EACH(reason, reasons.strings) {
        text_append(&line, line.length ? "." : "left out:");
        for (size_t i = 0; i < column_spec_count; i++)
            if (equals(reason_for(monitor, i) ?: "", *reason))
                text_printf(&line, " %s", describe(monitor, i).heading);
        text_printf(&line, ": %s", *reason);
    }
    /* What failed on only some CPUs, as when descriptors run out. */
    ARRAY_FOR_EACH(failure, monitor->counters.failures.strings)
        if (!strstr(text_string(&line), *failure))
            text_printf(&line, "%sSome counts are missing: %s", line.length ? ". " : "", *failure);
    monitor->snapshot.left_out = pool_keep(&monitor->strings, text_string(&line));
    pool_free(&reasons);
}
