#include "source/energy/energy.h"

#include "base/clock.h"
#include "record/series.h"
#include "source/energy/meters.h"

#include <math.h>

#define JOULES_PER_STEP 1e-6

struct energy {
    const struct source_context *context;
    struct meters meters;
    struct series_layout layout;
    struct series *series;
    uint32_t first_meter;
};

static const struct series_column columns[] = {{"joules", "J", SERIES_COUNTER, JOULES_PER_STEP}};

/* With every flush too, so that a long job loses no more than a second, and no wrap is missed. */
static void write_points(void *source, int64_t now)
{
    struct energy *energy = source;
    meters_read(&energy->meters);
    for (uint32_t i = 0; i < energy->meters.all.count; i++) {
        double joules = energy->meters.all.items[i].joules;
        series_append(
            energy->context->writer, &energy->layout, &energy->series[i], energy->first_meter + i,
            now, &(int64_t){isnan(joules) ? SERIES_MISSING : llround(joules / JOULES_PER_STEP)});
    }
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

static void *open_source(const struct source_context *context)
{
    struct energy *energy = NEW(struct energy);
    energy->context = context;
    energy->layout = (struct series_layout){LAYOUT_ENERGY, REC__LAYOUT__SCOPE__METER, columns,
                                            COUNT_OF(columns), 0};
    meters_open(&energy->meters, false);
    energy->series = xcalloc(energy->meters.all.count, sizeof *energy->series);

    bool found[METER_KINDS] = {0};
    ARRAY_FOR_EACH(meter, energy->meters.all) {
        Rec__Meter record = REC__METER__INIT;
        record.kind = (char *)meter_kind_name(meter->kind);
        record.index = meter->index;
        record.interface = (char *)meter_interface_name(meter->interface);
        record.from_power = meter->interface == METER_HWMON_POWER;
        uint32_t number = record_write(context->writer, &record.base);
        energy->first_meter = energy->first_meter ?: number;
        found[meter->kind] = true;
    }
    for (enum meter_kind kind = 0; kind < METER_ACCELERATOR; kind++) {
        AUTO_FREE char *topic = xasprintf("energy.%s", meter_kind_name(kind));
        if (!found[kind])
            record_note(context->writer, topic, energy->meters.missing[kind].message, "");
    }
    if (!energy->meters.all.count) {
        close_source(energy);
        return NULL;
    }
    write_points(energy, clock_now());
    return energy;
}

const struct source_ops energy_source = {
    .open = open_source, .tick = write_points, .flush = write_points, .close = close_source};
