#include "lib/library.h"

#include "base/clock.h"
#include "source/counters/counting.h"

#include <string.h>
#include <sys/resource.h>

/* Counters run from the region's making on; a stretch is the difference of two readings. */
struct flopsight_region {
    char *name;
    struct plan *plan;
    struct counting *counting;
    struct flopsight_evaluator *evaluator;
    unsigned depth;
    struct reading *latest, *at_begin, *totals;
    int64_t times_at_begin[TIME_COLUMNS], total_times[TIME_COLUMNS];
};

int flopsight_region_new(struct flopsight_engine *engine, const char *name, const char *metrics,
                         struct flopsight_region **made, struct flopsight_error *error)
{
    *made = NULL;
    struct error cause;
    struct flopsight_evaluator *evaluator = NEW(struct flopsight_evaluator);
    int result = engine_hardware(engine->engine)->live
                     ? engine_select(engine->engine, metrics, &evaluator->metrics, &cause)
                     : error_set(&cause, EINVAL, "a region needs an engine for this machine");
    if (result < 0) {
        flopsight_evaluator_free(evaluator);
        return library_result(result, &cause, error);
    }
    struct flopsight_region *region = *made = NEW(struct flopsight_region);
    region->name = xstrdup(name);
    region->evaluator = evaluator;
    region->plan = plan_new(engine->engine, &evaluator->metrics);
    region->counting = counting_open(region->plan, COUNT_THREAD, 0);
    size_t columns = evaluator->column_count = region->plan->columns.count;
    evaluator->evaluator =
        evaluator_new(engine->engine, &evaluator->metrics, region->counting->columns, columns);
    ARRAY_RESERVE(evaluator->counts, columns);
    region->latest = xcalloc(3 * columns, sizeof *region->latest);
    region->at_begin = region->latest + columns;
    region->totals = region->at_begin + columns;
    return 0;
}

void flopsight_region_free(struct flopsight_region *region)
{
    if (!region)
        return;
    counting_close(region->counting);
    plan_free(region->plan);
    flopsight_evaluator_free(region->evaluator);
    free(region->latest);
    free(region->name);
    free(region);
}

static void read_times(int64_t times[TIME_COLUMNS])
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    times[TIME_ELAPSED] = clock_now();
    times[TIME_USER] = usage.ru_utime.tv_sec * SECOND + usage.ru_utime.tv_usec * MICROSECOND;
    times[TIME_SYSTEM] = usage.ru_stime.tv_sec * SECOND + usage.ru_stime.tv_usec * MICROSECOND;
}

void flopsight_region_begin(struct flopsight_region *region)
{
    if (region->depth++)
        return;
    read_times(region->times_at_begin);
    counting_read(region->counting, region->latest);
    memcpy(region->at_begin, region->latest, region->plan->slots.count * sizeof *region->latest);
}

void flopsight_region_end(struct flopsight_region *region)
{
    if (!region->depth || --region->depth)
        return;
    counting_read(region->counting, region->latest);
    int64_t times[TIME_COLUMNS];
    read_times(times);
    for (size_t i = 0; i < TIME_COLUMNS; i++)
        region->total_times[i] += times[i] - region->times_at_begin[i];
    for (size_t i = 0; i < region->plan->slots.count; i++) {
        struct reading stretch = reading_since(region->latest[i], region->at_begin[i]);
        region->totals[i].count += stretch.count;
        region->totals[i].enabled += stretch.enabled;
        region->totals[i].running += stretch.running;
    }
}

const char *flopsight_region_name(const struct flopsight_region *region)
{
    return region->name;
}

bool flopsight_region_user_mode_only(const struct flopsight_region *region)
{
    return region->counting->user_mode_only;
}

const struct flopsight_value *flopsight_region_values(struct flopsight_region *region,
                                                      size_t *count)
{
    struct count *counts = region->evaluator->counts.items;
    for (size_t i = 0; i < region->plan->slots.count; i++)
        *counts++ = count_scale(region->totals[i]);
    for (size_t i = 0; i < TIME_COLUMNS; i++)
        *counts++ = count_exact(to_seconds(region->total_times[i]));
    return library_evaluate(region->evaluator, 1, count);
}
