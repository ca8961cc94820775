#include "source/energy/energy.h"

#include "base/clock.h"
#include "record/series.h"
#include "source/energy/meters.h"

#include <math.h>

#define JOULES_PER_STEP 1e-6
/* A meter behind a management controller can take a tenth of a second to answer. */
#define REST_FACTOR 100
#define LONGEST_REST (30 * SECOND)

struct energy {
    const struct source_context *context;
    struct meters meters;
    struct series_layout layout;
    struct series *series;
    uint32_t first_meter;
    int64_t rest_until;
};

static const struct series_column columns[] = {{"joules", "J", SERIES_COUNTER, JOULES_PER_STEP}};

static void describe_meters(struct energy *energy)
{
    struct record_writer *writer = energy->context->writer;
    bool found[METER_KINDS] = {0};
    ARRAY_FOR_EACH(meter, energy->meters.all) {
        Rec__Meter record = REC__METER__INIT;
        record.kind = (char *)meter_kind_name(meter->kind);
        record.index = meter->index;
        record.interface = (char *)meter_interface_name(meter->interface);
        record.from_power = meter->interface == METER_HWMON_POWER;
        uint32_t number = record_write(writer, &record.base);
        energy->first_meter = energy->first_meter ?: number;
        found[meter->kind] = true;
    }
    for (enum meter_kind kind = 0; kind < METER_ACCELERATOR; kind++) {
        AUTO_FREE char *topic = xasprintf("energy.%s", meter_kind_name(kind));
        if (!found[kind])
            record_note(writer, topic, energy->meters.missing[kind].message, "");
    }
}

static void write_points(struct energy *energy)
{
    int64_t start = clock_now();
    meters_read(&energy->meters);
    int64_t now = clock_now();
    energy->rest_until = now + MIN((now - start) * REST_FACTOR, LONGEST_REST);
    for (uint32_t i = 0; i < energy->meters.all.count; i++) {
        double joules = energy->meters.all.items[i].joules;
        series_append(
            energy->context->writer, &energy->layout, &energy->series[i], energy->first_meter + i,
            now, &(int64_t){isnan(joules) ? SERIES_MISSING : llround(joules / JOULES_PER_STEP)});
    }
}

/* The first call comes while the job is starting, so looking for meters does not hold it up. */
static int64_t find_meters(void *source, int64_t now UNUSED)
{
    struct energy *energy = source;
    if (!energy->series) {
        meters_open(&energy->meters, false);
        energy->series = xcalloc(energy->meters.all.count, sizeof *energy->series);
        describe_meters(energy);
        write_points(energy);
    }
    return NEVER;
}

/* With every flush too, so that a long job loses no more than a second, and no wrap is missed. */
static void read_unless_resting(void *source, int64_t now)
{
    struct energy *energy = source;
    if (energy->series && now >= energy->rest_until)
        write_points(energy);
}

static void *open_source(const struct source_context *context)
{
    struct energy *energy = NEW(struct energy);
    energy->context = context;
    energy->layout = (struct series_layout){LAYOUT_ENERGY, REC__LAYOUT__SCOPE__METER, columns,
                                            COUNT_OF(columns), 0};
    return energy;
}

static void read_at_end(void *source, struct launch *launch UNUSED)
{
    ((struct energy *)source)->rest_until = 0;
}

static void close_source(void *source)
{
    struct energy *energy = source;
    for (size_t i = 0; i < energy->meters.all.count; i++)
        series_free(&energy->series[i]);
    free(energy->series);
    meters_close(&energy->meters);
    free(energy);
}

const struct source_ops energy_source = {
    .open = open_source,
    .drain = find_meters,
    .tick = read_unless_resting,
    .flush = read_unless_resting,
    .release = read_at_end,
    .close = close_source,
};
