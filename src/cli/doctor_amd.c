#include "cli/doctor.h"

#include "source/amd/sensors.h"
#include "source/amd/setup.h"

static void check_chip(struct doctor *doctor, const struct amd_chip *chip)
{
    const char *what = "AMD GPU counters";
    if (!chip->plan)
        doctor_find(doctor, what, VERDICT_NO, "%s", chip->why_not.message);
    else if (!amd_sdk_is_installed())
        doctor_find(doctor, what, VERDICT_NO, AMD_NO_SDK "; " AMD_NO_SDK_FIX);
    else
        doctor_find(doctor, what, VERDICT_YES,
                    "%s (%s), through rocprofiler-sdk. No kernel was run: "
                    "tests/gpu/validate_amd.py checks the counts",
                    chip->name, engine_model(chip->engine));
}

static void check_sensors(struct doctor *doctor, const amd_gpus *gpus)
{
    size_t with_memory = 0, with_meter = 0, with_power_only = 0;
    ARRAY_FOR_EACH(gpu, *gpus) {
        struct amd_sensors sensors;
        amd_sensors_open(gpu, &sensors);
        bool metered = sensors.has_accumulator || sensors.metered_elsewhere;
        with_memory += sensors.vram_total != SERIES_MISSING;
        with_meter += metered;
        with_power_only += !metered && amd_sensors_read_power(&sensors) != SERIES_MISSING;
    }
    doctor_find(doctor, "AMD GPU memory", with_memory == gpus->count ? VERDICT_YES : VERDICT_NO,
                "amdgpu reports it for %zu of %zu", with_memory, gpus->count);
    doctor_find(doctor, "AMD GPU energy",
                with_meter + with_power_only == gpus->count ? VERDICT_YES : VERDICT_NO,
                "measured for %zu of %zu, and estimated from the power for %zu", with_meter,
                gpus->count, with_power_only);
}

void check_amd_gpus(struct doctor *doctor)
{
    struct amd_setup setup;
    amd_setup_prepare(&setup, &(struct metric_request){0});
    ARRAY_FOR_EACH(chip, setup.chips)
        check_chip(doctor, chip);
    if (setup.gpus.count)
        check_sensors(doctor, &setup.gpus);
    amd_setup_free(&setup);
}
