/* Makes a report from fp64_monitor's files. */
#include "analysis/fp64_monitor.h"

#include "analysis/fp64_monitor_file.h"
#include "analysis/run.h"
#include "base/file.h"
#include "record/folder.h"
#include "table/quantity.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

/* The files do not name their chip, and what they count is the same on each. */
#define CHIP "gfx90a"
/* The one column that is a sum of counters. */
#define FP16_COLUMN "fp16_total"
#define FP16_DEFINITION "gpu.instructions.fp16=" FP16_COLUMN

static int is_csv(const struct dirent *entry)
{
    const char *extension = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && extension && strcasecmp(extension, ".csv") == 0;
}

/* Gives false for what is not a folder. */
static bool list_csv_files(const char *folder, struct pool *paths)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_csv, versionsort);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, entries[i]->d_name);
        pool_add(paths, path);
        free(entries[i]);
    }
    free(entries);
    return count >= 0;
}

bool fp64_monitor_is_input(const char *path)
{
    struct stat details;
    if (stat(path, &details) < 0 || ends_with(path, RECORD_FILE_SUFFIX))
        return false;
    run_files records = {0};
    struct pool files = {0};
    if (run_folder_list(path, NULL, &records, NULL) == 0 && !records.count)
        list_csv_files(path, &files);
    bool is_input = !S_ISDIR(details.st_mode) || files.strings.count;
    run_files_free(&records);
    pool_free(&files);
    return is_input;
}

static int read_path(const char *path, struct monitored_gpus *all, struct error *error)
{
    struct pool files = {0};
    if (!list_csv_files(path, &files))
        return fp64_monitor_read(path, all, error);
    int result = 0;
    /* A folder may have other CSV files too. */
    for (size_t i = 0; i < files.strings.count && (result == 0 || result == -ENOMSG); i++)
        result = fp64_monitor_read(files.strings.items[i], all, error);
    pool_free(&files);
    return result == -ENOMSG ? 0 : result;
}

static const struct metric *find_metric(const struct selection *metrics, const char *name)
{
    ARRAY_FOR_EACH(metric, *metrics)
        if (equals((*metric)->name, name))
            return *metric;
    return NULL;
}

/* Whether the set is known, and explains every count that is not zero. */
static bool select_set(struct engine *engine, const char *set, const struct monitored_gpu *gpu,
                       struct selection *counted)
{
    counted->count = 0;
    bool fits = *set && engine_select(engine, set, counted, NULL) == 0;
    for (size_t i = 0; fits && fp64_monitor_columns[i].key; i++)
        fits = !(gpu->counts[i] > 0) || find_metric(counted, fp64_monitor_columns[i].metric);
    return fits;
}

/* fp64_monitor writes 0 for what its set does not count, and its older files name no set. Gives
 * the set. Where none fits, only what is not zero is taken as counted. */
static const char *forget_uncounted(struct engine *engine, struct monitored_gpu *gpu)
{
    const char *const sets[] = {gpu->set, "fp64", "fp32",      "fp16",
                                "int",    "salu", "highlevel", "highlevel2"};
    struct selection counted = {0};
    const char *set = NULL;
    for (size_t i = 0; !set && i < (*gpu->set ? 1 : COUNT_OF(sets)); i++)
        set = select_set(engine, sets[i], gpu, &counted) ? sets[i] : NULL;
    for (size_t i = 0; fp64_monitor_columns[i].key; i++)
        if (!(gpu->counts[i] > 0) &&
            !(set && find_metric(&counted, fp64_monitor_columns[i].metric)))
            gpu->counts[i] = NAN;
    ARRAY_FREE(counted);
    return set ?: *gpu->set ? gpu->set : "unknown";
}

static void add_gpu(struct amd_summary *summary, struct engine *engine, struct monitored_gpu *gpu)
{
    struct device_counts device = {.chip = CHIP,
                                   .selection = "",
                                   .label = isnan(gpu->coverage) ? forget_uncounted(engine, gpu)
                                                                 : gpu->set,
                                   .samples = gpu->samples,
                                   .active_samples = gpu->active_samples};
    struct selection metrics = {0};
    engine_select_all(engine, &metrics);
    struct count counts[FP64_MONITOR_COLUMN_LIMIT];
    for (size_t i = 0; fp64_monitor_columns[i].key; i++) {
        const struct fp64_monitor_column *column = &fp64_monitor_columns[i];
        const struct metric *metric = find_metric(&metrics, column->metric);
        if (!metric || isnan(gpu->counts[i]))
            continue;
        counts[device.columns.count] =
            (struct count){gpu->counts[i], fmin(gpu->coverage / 100, 1), gpu->seconds};
        ARRAY_PUSH(device.columns, {metric->formula, 0, NULL});
    }
    amd_summary_add(summary, &device, FP16_DEFINITION, counts, gpu->host, (uint32_t)gpu->gpu);
    amd_summary_add_peak(summary, MEMORY_VRAM, gpu->peaks[MEMORY_VRAM]);
    amd_summary_add_peak(summary, MEMORY_GTT, gpu->peaks[MEMORY_GTT]);
    ARRAY_FREE(device.columns);
    ARRAY_FREE(metrics);
}

static int compare_owners(const struct monitored_gpu *a, const struct monitored_gpu *b)
{
    return strverscmp(a->host ?: a->path, b->host ?: b->path) ?: COMPARE(a->gpu, b->gpu);
}

static int compare_gpus(const void *left, const void *right)
{
    const struct monitored_gpu *a = left, *b = right;
    return compare_owners(a, b) ?: COMPARE(a->rank, b->rank);
}

static void add_job(const struct monitored_gpus *all, size_t ranks, double seconds,
                    struct report *report)
{
    static const struct column columns[] = {
        {"command", "Command", COLUMN_NAME},
        {"exit_status", "Exit\nstatus", COLUMN_ID},
        {"wall_seconds", "Wall\ns", COLUMN_SECONDS},
        {"ranks", "Ranks", COLUMN_COUNT},
        {"hosts", "Hosts", COLUMN_COUNT},
        {"complete", "Complete", COLUMN_FLAG},
    };
    string_list hosts = {0};
    report->complete = true;
    ARRAY_FOR_EACH(gpu, all->gpus) {
        if (gpu->host)
            add_distinct(&hosts, gpu->host);
        if (gpu->cut_short && report->complete)
            report_warn(report, "%s stops inside a row, which is left out.", gpu->path);
        report->complete &= !gpu->cut_short;
    }
    report->job = table_new("job", "The job", columns, COUNT_OF(columns));
    table_add_row(report->job, false,
                  (struct cell[]){{0},
                                  {0},
                                  cell_number(seconds),
                                  cell_number((double)ranks),
                                  cell_if(hosts.count, (double)hosts.count),
                                  cell_number(report->complete)});
    report_summarize(report, "Input", "fp64_monitor's CSV: %zu rank%s, %s s", ranks,
                     plural((double)ranks), quantity_real(seconds).text);
    ARRAY_FREE(hosts);
}

static void make_report(struct monitored_gpus *all, struct engine *engine, struct report *report)
{
    struct amd_summary summary = {.source = "fp64_monitor"};
    struct map residents = {0}; /* bytes plus one, by process */
    double seconds = NAN;
    size_t repeats = 0;
    ARRAY_SORT(all->gpus, compare_gpus);
    ARRAY_FOR_EACH(gpu, all->gpus) {
        seconds = fmax(seconds, gpu->seconds);
        uint64_t resident = (uint64_t)fmin(fmax(gpu->peaks[MEMORY_RESIDENT], 0), 0x1p62) + 1;
        map_put(&residents, (uintptr_t)gpu->process,
                MAX(resident, map_get(&residents, (uintptr_t)gpu->process)));
        if (gpu > all->gpus.items && compare_owners(gpu - 1, gpu) == 0)
            repeats++;
        else
            add_gpu(&summary, engine, gpu);
    }
    MAP_FOR_EACH(entry, &residents)
        amd_summary_add_peak(&summary, MEMORY_RESIDENT,
                             entry->value > 1 ? (double)(entry->value - 1) : NAN);
    add_job(all, residents.count, seconds, report);
    if (repeats)
        report_warn(report,
                    "Counters are a whole GPU's, so %zu further file%s for the same GPUs were not "
                    "added; the lowest rank's counts.",
                    repeats, plural((double)repeats));
    amd_summary_report(&summary, seconds, report);
    amd_summary_free(&summary);
    map_free(&residents);
}

int fp64_monitor_analyze(char *const *paths, size_t count, struct report *report,
                         struct error *error)
{
    struct monitored_gpus all = {0};
    struct engine *engine = NULL;
    report_init(report);
    int result = 0;
    for (size_t i = 0; result == 0 && i < count; i++)
        result = read_path(paths[i], &all, error);
    if (result == 0 && !all.gpus.count)
        result =
            error_set(error, ENODATA,
                      "%s holds no recorded run, and none of fp64_monitor's samples", paths[0]);
    if (result == 0)
        result = engine_new_installed(hardware_new("gpu", CHIP), &engine, error);
    if (result == 0)
        result = engine_define(engine, FP16_DEFINITION, error);
    if (result == 0)
        make_report(&all, engine, report);
    engine_free(engine);
    monitored_gpus_free(&all);
    return result;
}
