#include "cli/list_gpus.h"

#include "source/amd/topology.h"
#include "source/nvml/device.h"

static void add_nvidia(struct table *table)
{
    struct nvml_api api;
    if (!nvml_api_load(&api) || api.init() != NVML_OK)
        return;
    nvml_devices all = {0}, visible = {0};
    nvml_select(&api, "all", &all);
    nvml_select(&api, getenv("CUDA_VISIBLE_DEVICES") ?: "all", &visible);
    ARRAY_FOR_EACH(device, all) {
        struct gpu gpu;
        bool seen = false;
        ARRAY_FOR_EACH(other, visible)
            seen |= *other == *device;
        gpu_open(&api, *device, &gpu);
        table_add_row(table, true,
                      (struct cell[]){cell_text(gpu.model), cell_number(gpu.index),
                                      cell_text("NVIDIA"), cell_text(gpu.uuid), cell_number(seen),
                                      cell_if(gpu.max_clock_mhz, gpu.max_clock_mhz),
                                      cell_if(gpu.memory_total, (double)gpu.memory_total)});
        gpu_close(&api, &gpu);
    }
    ARRAY_FREE(all);
    ARRAY_FREE(visible);
}

static void add_amd(struct table *table)
{
    amd_gpus all = {0};
    amd_choice visible = {0};
    amd_find_gpus(&all);
    amd_choose_gpus(&all, NULL, &visible, NULL);
    ARRAY_FOR_EACH(gpu, all) {
        bool seen = false;
        ARRAY_FOR_EACH(index, visible)
            seen |= *index == gpu->index;
        table_add_row(table, true,
                      (struct cell[]){cell_text(gpu->model),
                                      cell_number(gpu->index),
                                      cell_text("AMD"),
                                      cell_text(gpu->uuid),
                                      cell_number(seen),
                                      cell_if(gpu->max_clock_mhz, gpu->max_clock_mhz),
                                      {0}});
    }
    ARRAY_FREE(all);
    ARRAY_FREE(visible);
}

struct table *list_gpus(void)
{
    static const struct column columns[] = {
        {"name", "Name", COLUMN_TEXT},
        {"index", "Index", COLUMN_ID},
        {"vendor", NULL, COLUMN_TEXT},
        {"uuid", "UUID", COLUMN_TEXT},
        {"visible", "Visible", COLUMN_FLAG},
        {"max_clock_mhz", NULL, COLUMN_COUNT},
        {"memory_bytes", "Memory", COLUMN_BYTES},
    };
    struct table *table = table_new("list", "GPUs", columns, COUNT_OF(columns));
    add_nvidia(table);
    add_amd(table);
    return table;
}
