#include "source/energy/meters.h"

#include "base/clock.h"
#include "base/file.h"

#include <math.h>
#include <unistd.h>

#define CRAY_FOLDER "/sys/cray/pm_counters"
#define CRAY_ATTEMPTS 4

const char *meter_kind_name(enum meter_kind kind)
{
    static const char *const names[] = {"node", "cpu", "memory", "accelerator"};
    return names[kind];
}

const char *meter_interface_name(enum meter_interface interface)
{
    static const char *const names[] = {"Cray PM", "RAPL", "RAPL", "hwmon", "hwmon power"};
    return names[interface];
}

bool meter_read_count(const struct meter *meter, double *count)
{
    if (meter->interface == METER_PERF) {
        uint64_t value = 0;
        bool got = read(meter->descriptor, &value, sizeof value) == sizeof value;
        *count = (double)value;
        return got;
    }
    AUTO_TEXT struct text content = {0};
    if (!machine_read(&content, "%s", meter->path))
        return false;
    char *end;
    *count = (double)strtoull(text_string(&content), &end, 10);
    return end != text_string(&content);
}

static void advance(struct meter *meter, double count, bool restarted, int64_t now)
{
    double step = count - meter->last_count;
    if (meter->interface == METER_HWMON_POWER)
        step = (count + meter->last_count) / 2 * to_seconds(now - meter->last_time);
    else if (step < 0)
        step = meter->range > 0 ? step + meter->range : 0;
    meter->total += restarted ? 0 : step;
    meter->joules = meter->total * meter->scale;
    meter->last_count = count;
    meter->last_time = now;
}

/* Cray's files are updated together ten times a second. `freshness` tells if that fell between
 * two reads, and `startup` if the counters began again. */
void meters_read(struct meters *meters)
{
    AUTO_FREE double *counts = xcalloc(meters->all.count, sizeof *counts);
    bool cray = false;
    ARRAY_FOR_EACH(meter, meters->all)
        cray |= meter->interface == METER_CRAY;
    int64_t before = 0, after = 0, startup = meters->cray_startup;
    for (int attempt = 0; attempt == 0 || (before != after && attempt < CRAY_ATTEMPTS); attempt++) {
        if (cray)
            machine_read_integer(&before, CRAY_FOLDER "/freshness");
        for (size_t i = 0; i < meters->all.count; i++)
            if (!meter_read_count(&meters->all.items[i], &counts[i]))
                counts[i] = NAN;
        if (cray)
            machine_read_integer(&after, CRAY_FOLDER "/freshness");
    }
    if (cray)
        machine_read_integer(&startup, CRAY_FOLDER "/startup");

    int64_t now = clock_now();
    for (size_t i = 0; i < meters->all.count; i++) {
        struct meter *meter = &meters->all.items[i];
        bool restarted = !meter->last_time ||
                         (meter->interface == METER_CRAY && startup != meters->cray_startup);
        if (isnan(counts[i]))
            meter->joules = NAN;
        else
            advance(meter, counts[i], restarted, now);
    }
    meters->cray_startup = startup;
}

void meters_close(struct meters *meters)
{
    ARRAY_FOR_EACH(meter, meters->all) {
        free(meter->path);
        close_indirect(&meter->descriptor);
    }
    ARRAY_FREE(meters->all);
}
