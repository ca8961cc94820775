/* Gathers each node's AMD GPUs for amd_summary.c. */
#include "analysis/amd_summary.h"

#include "analysis/run.h"
#include "base/text.h"

#include <math.h>

struct amd_state {
    struct amd_summary summary;
    bool has_gpus, has_agent, has_unread;
};

static void add_device(struct amd_state *amd, const struct node *node,
                       const struct device_counts *device)
{
    amd->has_unread |= !device->has_reading;
    if (!device->has_reading)
        return;
    if (device->cut_short)
        amd->summary.doubt = "a process ended without a last sample, or counting was disturbed, "
                             "so the work since the sample before is missing";
    else if (device->handed_over && !amd->summary.doubt)
        amd->summary.doubt = "counting passed from one process to another while the GPU was in "
                             "use, and the work of that moment is missing";
    AUTO_FREE struct count *counts = xcalloc(device->columns.count, sizeof *counts);
    for (size_t i = 0; i < device->columns.count; i++)
        counts[i] = count_scale(device->totals[i]);
    amd_summary_add(&amd->summary, device, NULL, counts, node->host,
                    node->gpus.items[device->gpu].index);
}

/* A recorder that takes over lists the same GPU again. */
static void add_gpu_peaks(struct amd_summary *summary, const struct node *node, size_t index)
{
    const char *uuid = node->gpus.items[index].uuid;
    for (size_t i = 0; i < index; i++)
        if (node->gpus.items[i].uuid == uuid)
            return;
    double vram = NAN, gtt = NAN;
    ARRAY_FOR_EACH(series, node->series) {
        const struct node_layout *layout = &node->layouts.items[series->layout];
        if (layout->scope != REC__LAYOUT__SCOPE__GPU ||
            node->gpus.items[series->owner].uuid != uuid)
            continue;
        if (equals(layout->name, LAYOUT_GTT))
            gtt = fmax(gtt, node_series_column(node, series, "peak_bytes")->largest);
        else
            vram = fmax(vram, node_series_column(node, series, "memory_peak_bytes")->largest);
    }
    amd_summary_add_peak(summary, MEMORY_VRAM, vram);
    amd_summary_add_peak(summary, MEMORY_GTT, gtt);
}

static void keep_largest(struct map *peaks, int32_t rank, double bytes)
{
    if (bytes > (double)map_get(peaks, (uint32_t)rank) && bytes < (double)INT64_MAX)
        map_put(peaks, (uint32_t)rank, (uint64_t)bytes);
}

/* Of each rank's largest process. */
static void add_rank_peaks(struct amd_summary *summary, const struct node *node)
{
    struct map peaks = {0};
    ARRAY_FOR_EACH(launch, node->launches)
        if (!launch->has_ranks_inside)
            keep_largest(&peaks, launch->rank, (double)launch->end.largest_resident_bytes);
    ARRAY_FOR_EACH(process, node->processes)
        if (process->world_size || !node->launches.items[process->launch].has_ranks_inside)
            keep_largest(&peaks, node_process_rank(node, process), process->peak_resident);
    MAP_FOR_EACH(entry, &peaks)
        amd_summary_add_peak(summary, MEMORY_RESIDENT, (double)entry->value);
    map_free(&peaks);
}

static void add_node(void *state, struct run *run UNUSED, struct node *node)
{
    struct amd_state *amd = state;
    bool has_gpus = false;
    for (size_t i = 0; i < node->gpus.count; i++) {
        if (node->gpus.items[i].amd) {
            has_gpus = amd->has_gpus = true;
            amd->has_agent |= node->gpus.items[i].sampled;
            add_gpu_peaks(&amd->summary, node, i);
        }
    }
    if (has_gpus)
        add_rank_peaks(&amd->summary, node);
    ARRAY_FOR_EACH(device, node->devices)
        add_device(amd, node, device);
}

static void report_amd(void *state, struct run *run, struct report *report)
{
    struct amd_state *amd = state;
    struct amd_summary *summary = &amd->summary;
    const struct run_note *note = run_find_note(run, TOPIC_AMD_COUNTERS);
    const char *unread = "a process ended before its GPU's first sample";
    if (!amd->has_gpus)
        return;
    summary->source = "rocprofiler-sdk, whole device";
    summary->missed_work = amd->has_unread || summary->gap || (note && amd->has_agent);
    if (!summary->rows.count && !summary->gap) {
        summary->gap = note              ? note->reason
                       : amd->has_unread ? unread
                                         : "no process of the job started ROCm's runtime";
        summary->fix = note ? note->fix : NULL;
    } else if (note || amd->has_unread) {
        summary->doubt = report_string(report, "not all of the work was counted, as %s",
                                       note ? note->reason : unread);
    }
    amd_summary_report(summary, run->wall_seconds, report);
}

static void free_amd(void *state)
{
    amd_summary_free(&((struct amd_state *)state)->summary);
}

const struct topic amd_topic = {sizeof(struct amd_state), add_node, report_amd, free_amd};
