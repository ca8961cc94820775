#include "source/amd/sensors.h"

#include "base/clock.h"
#include "base/file.h"

#include <endian.h>
#include <stdio.h>
#include <string.h>

#define MILLIJOULES_PER_STEP (1000.0 / 65536)

const struct series_column gtt_columns[GTT_COLUMNS] = {
    [GTT_USED] = {"used_bytes", "B", SERIES_LEVEL, KIB},
    [GTT_PEAK] = {"peak_bytes", "B", SERIES_LEVEL, KIB},
    [GTT_TOTAL] = {"total_bytes", "B", SERIES_LEVEL, KIB},
};

static int64_t read_scaled(const char *folder, const char *name, int64_t divisor)
{
    int64_t value;
    return *folder && machine_read_integer(&value, "%s/%s", folder, name) && value >= 0
               ? value / divisor
               : SERIES_MISSING;
}

/* gpu_metrics is a structure of the kernel's, whose third and fourth bytes give its version. */
static bool read_accumulator(const struct amd_sensors *sensors, uint64_t *steps)
{
    static const struct {
        uint8_t format, first, last, offset;
    } versions[] = {{1, 1, 4, 24}, {1, 5, 5, 88}};
    AUTO_FREE char *relative = xasprintf("%s/gpu_metrics", sensors->folder);
    AUTO_FREE char *path = machine_path(relative);
    AUTO_TEXT struct text table = {0};
    if (file_read(path, 64 * KIB, &table, NULL) < 0)
        return false;
    const uint8_t *bytes = (const uint8_t *)table.bytes;
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        if (table.length >= versions[i].offset + sizeof *steps && bytes[2] == versions[i].format &&
            bytes[3] >= versions[i].first && bytes[3] <= versions[i].last) {
            memcpy(steps, bytes + versions[i].offset, sizeof *steps);
            *steps = le64toh(*steps);
            return *steps != UINT64_MAX;
        }
    }
    return false;
}

int64_t amd_sensors_read_power(const struct amd_sensors *sensors)
{
    int64_t average = read_scaled(sensors->hwmon, "power1_average", 1000);
    return average >= 0 ? average : read_scaled(sensors->hwmon, "power1_input", 1000);
}

void amd_sensors_open(const struct amd_gpu *gpu, struct amd_sensors *sensors)
{
    *sensors = (struct amd_sensors){
        .vram_peak = SERIES_MISSING, .gtt[GTT_PEAK] = SERIES_MISSING, .last_power = SERIES_MISSING};
    snprintf(sensors->folder, sizeof sensors->folder, "/sys/class/drm/renderD%u/device",
             gpu->render_minor);
    AUTO_FREE char *relative = xasprintf("%s/hwmon", sensors->folder);
    AUTO_FREE char *path = machine_path(relative);
    AUTO_CLOSEDIR DIR *listing = opendir(path);
    for (struct dirent *entry; listing && (entry = readdir(listing));)
        if (starts_with(entry->d_name, "hwmon"))
            snprintf(sensors->hwmon, sizeof sensors->hwmon, "%.72s/%.20s", relative, entry->d_name);
    sensors->vram_total = read_scaled(sensors->folder, "mem_info_vram_total", KIB);
    sensors->gtt[GTT_TOTAL] = read_scaled(sensors->folder, "mem_info_gtt_total", KIB);
    sensors->has_accumulator = read_accumulator(sensors, &sensors->first_accumulator);
    /* An MI250's second die reads zero. */
    sensors->metered_elsewhere =
        gpu->later_partition || (sensors->has_accumulator && !sensors->first_accumulator &&
                                 amd_sensors_read_power(sensors) <= 0);
}

void amd_sensors_read_memory(struct amd_sensors *sensors)
{
    sensors->vram = read_scaled(sensors->folder, "mem_info_vram_used", KIB);
    sensors->vram_peak = MAX(sensors->vram_peak, sensors->vram);
    sensors->gtt[GTT_USED] = read_scaled(sensors->folder, "mem_info_gtt_used", KIB);
    sensors->gtt[GTT_PEAK] = MAX(sensors->gtt[GTT_PEAK], sensors->gtt[GTT_USED]);
}

static int64_t read_energy(struct amd_sensors *sensors, int64_t now, int64_t power)
{
    uint64_t steps;
    if (sensors->has_accumulator)
        return read_accumulator(sensors, &steps) && steps >= sensors->first_accumulator
                   ? (int64_t)((double)(steps - sensors->first_accumulator) * MILLIJOULES_PER_STEP)
                   : SERIES_MISSING;
    if (power == SERIES_MISSING)
        return SERIES_MISSING;
    if (sensors->last_power != SERIES_MISSING)
        sensors->millijoules += ((double)power + (double)sensors->last_power) / 2 *
                                to_seconds(now - sensors->last_time);
    sensors->last_power = power;
    sensors->last_time = now;
    return (int64_t)sensors->millijoules;
}

void amd_sensors_read(struct amd_sensors *sensors, int64_t now, int64_t values[GPU_COLUMNS])
{
    for (size_t i = 0; i < GPU_COLUMNS; i++)
        values[i] = SERIES_MISSING;
    amd_sensors_read_memory(sensors);
    values[GPU_MEMORY] = sensors->vram;
    values[GPU_MEMORY_PEAK] = sensors->vram_peak;
    values[GPU_BUSY] = read_scaled(sensors->folder, "gpu_busy_percent", 1);
    values[GPU_SM_CLOCK] = read_scaled(sensors->hwmon, "freq1_input", 1000000);
    values[GPU_MEMORY_CLOCK] = read_scaled(sensors->hwmon, "freq2_input", 1000000);
    if (!sensors->metered_elsewhere) {
        values[GPU_POWER] = amd_sensors_read_power(sensors);
        values[GPU_ENERGY] = read_energy(sensors, now, values[GPU_POWER]);
    }
}
