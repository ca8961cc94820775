#include "analysis/fp64_monitor_file.h"

#include "analysis/fp64_monitor.h"
#include "base/csv.h"

#include <math.h>
#include <regex.h>

#define NAME_PATTERN "^(fp64_monitor_)?(.+)_gpu[0-9]+_(rank|pid)([0-9]+)\\.csv$"

/* Gives a GPU with what the file's name says, and no readings. */
static struct monitored_gpu describe_file(const char *path, struct pool *strings)
{
    enum { HOST = 2, KIND, NUMBER, GROUPS };
    struct monitored_gpu gpu = {
        .path = pool_keep(strings, path), .rank = NAN, .seconds = NAN, .coverage = NAN};
    gpu.process = gpu.path;
    for (size_t i = 0; i < COUNT_OF(gpu.counts); i++)
        gpu.counts[i] = NAN;
    for (size_t i = 0; i < MEMORY_KINDS; i++)
        gpu.peaks[i] = NAN;
    const char *name = base_name(path);
    regex_t pattern;
    regmatch_t parts[GROUPS];
    if (regcomp(&pattern, NAME_PATTERN, REG_EXTENDED | REG_ICASE) != 0)
        return gpu;
    if (regexec(&pattern, name, GROUPS, parts, 0) == 0) {
        AUTO_FREE char *host =
            xstrndup(name + parts[HOST].rm_so, parts[HOST].rm_eo - parts[HOST].rm_so);
        AUTO_FREE char *process = xasprintf("%s %s", host, name + parts[KIND].rm_so);
        gpu.host = pool_keep(strings, host);
        gpu.process = pool_keep(strings, process);
        gpu.rank = strtod(name + parts[NUMBER].rm_so, NULL);
    }
    regfree(&pattern);
    return gpu;
}

struct columns {
    int gpu, seconds, set, host, coverage, peaks[MEMORY_KINDS], counts[FP64_MONITOR_COLUMN_LIMIT];
};

static struct columns find_columns(const struct csv *csv)
{
    struct columns columns = {.gpu = csv_column(csv, "gpu_id"),
                              .seconds = csv_column(csv, "elapsed_seconds"),
                              .set = csv_column(csv, "counter_set"),
                              .host = csv_column(csv, "host"),
                              .coverage = csv_column(csv, FP64_MONITOR_COVERAGE),
                              .peaks = {[MEMORY_RESIDENT] = csv_column(csv, "cpu_resident_hwm_mb"),
                                        [MEMORY_VRAM] = csv_column(csv, "vram_hwm_mb"),
                                        [MEMORY_GTT] = csv_column(csv, "gtt_hwm_mb")}};
    for (size_t i = 0; fp64_monitor_columns[i].key; i++) {
        const char *key = fp64_monitor_columns[i].key;
        columns.counts[i] = ends_with(key, "_pct") ? -1 : csv_column(csv, key);
    }
    return columns;
}

static int read_row(const struct csv *csv, const struct columns *columns, struct monitored_gpu *gpu,
                    struct error *error)
{
    double number;
    if (csv_number(csv, columns->seconds, false, &number, error) < 0 ||
        csv_number(csv, columns->coverage, false, &gpu->coverage, error) < 0)
        return -EINVAL;
    gpu->seconds = fmax(gpu->seconds, number);
    for (size_t i = 0; i < MEMORY_KINDS; i++) {
        if (csv_number(csv, columns->peaks[i], false, &number, error) < 0)
            return -EINVAL;
        /* fp64_monitor writes 0 for memory that it did not read. */
        gpu->peaks[i] = fmax(gpu->peaks[i], number > 0 ? number * MIB : NAN);
    }
    for (size_t i = 0; fp64_monitor_columns[i].key; i++) {
        if (csv_number(csv, columns->counts[i], true, &number, error) < 0)
            return -EINVAL;
        /* Counts only grow, unless another process resets them. An estimate gets better. */
        gpu->counts[i] = gpu->coverage < 100 ? number : fmax(gpu->counts[i], number);
        if (i == 0)
            ARRAY_PUSH(gpu->totals, isnan(number) ? 0 : number);
    }
    return 0;
}

static int compare_numbers(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

/* Sorted, since a spreadsheet may have put the rows in any order. */
static void count_samples(struct monitored_gpu *gpu)
{
    ARRAY_SORT(gpu->totals, compare_numbers);
    gpu->samples = (uint32_t)gpu->totals.count;
    for (size_t i = 0; i < gpu->totals.count; i++)
        gpu->active_samples += gpu->totals.items[i] > (i ? gpu->totals.items[i - 1] : 0);
    ARRAY_FREE(gpu->totals);
}

static int read_rows(struct csv *csv, struct monitored_gpus *all, struct error *error)
{
    struct columns columns = find_columns(csv);
    struct monitored_gpu blank = describe_file(csv->path, &all->strings);
    size_t first = all->gpus.count;
    int result;
    while ((result = csv_next(csv, error)) > 0) {
        if (csv_number(csv, columns.gpu, true, &blank.gpu, error) < 0)
            return -EINVAL;
        if (!(blank.gpu <= UINT16_MAX))
            return error_set(error, EINVAL, "%s:%zu: the row has no valid gpu_id", csv->path,
                             csv->line);
        blank.set = pool_keep(&all->strings, csv_text(csv, columns.set));
        if (*csv_text(csv, columns.host))
            blank.host = pool_keep(&all->strings, csv_text(csv, columns.host));
        size_t index = first;
        while (index < all->gpus.count && (all->gpus.items[index].gpu != blank.gpu ||
                                           all->gpus.items[index].host != blank.host))
            index++;
        if (index == all->gpus.count)
            ARRAY_PUSH(all->gpus, blank);
        if (read_row(csv, &columns, &all->gpus.items[index], error) < 0)
            return -EINVAL;
    }
    for (size_t i = first; i < all->gpus.count; i++) {
        count_samples(&all->gpus.items[i]);
        all->gpus.items[i].cut_short = csv->ends_mid_row;
    }
    return result;
}

int fp64_monitor_read(const char *path, struct monitored_gpus *all, struct error *error)
{
    struct csv csv;
    int result = csv_open(&csv, path, fp64_monitor_columns[0].key, error);
    if (result == -ENOMSG)
        error_describe(error, 0,
                       "%s is neither a run folder nor fp64_monitor's CSV, which has a column %s",
                       path, fp64_monitor_columns[0].key);
    if (result == 0)
        result = read_rows(&csv, all, error);
    csv_close(&csv);
    return result;
}

void monitored_gpus_free(struct monitored_gpus *all)
{
    ARRAY_FOR_EACH(gpu, all->gpus)
        ARRAY_FREE(gpu->totals);
    ARRAY_FREE(all->gpus);
    pool_free(&all->strings);
}
