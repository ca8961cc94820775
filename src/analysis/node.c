#include "analysis/node.h"

#include "base/text.h"
#include "symbol/source_lines.h"

#include <math.h>

void node_free(struct node *node)
{
    ARRAY_FOR_EACH(layout, node->layouts)
        ARRAY_FREE(layout->columns);
    ARRAY_FOR_EACH(series, node->series)
        free(series->columns);
    ARRAY_FREE(node->launches);
    ARRAY_FREE(node->processes);
    ARRAY_FREE(node->threads);
    ARRAY_FREE(node->modules);
    ARRAY_FREE(node->functions);
    ARRAY_FREE(node->locations);
    ARRAY_FREE(node->frames);
    ARRAY_FREE(node->stacks);
    ARRAY_FREE(node->layouts);
    ARRAY_FREE(node->series);
    ARRAY_FREE(node->gpus);
    gpu_clients_free(&node->gpu_clients);
    node_counters_free(&node->counters);
    node_work_free(&node->work);
    node_devices_free(&node->devices);
    node_files_free(&node->file_io);
    ARRAY_FREE(node->meters);
    map_free(&node->numa_bytes);
    map_free(&node->rank_peaks);
    map_free(&node->weights);
    map_free(&node->threads_by_tid);
    pool_free(&node->strings);
}

double node_launch_scale(const struct node_launch *launch)
{
    /* An event for user mode counts no cycles in the kernel, but its clock runs on. */
    double user = (double)launch->end.user_ns, all = user + (double)launch->end.system_ns;
    double counted_share = launch->includes_system || !(user > 0) || all < user ? 1 : user / all;
    return launch->ns_per_cycle > 0 ? launch->ns_per_cycle * ASSUMED_CYCLES_PER_NS * counted_share
                                    : 1;
}

int32_t node_launch_rank(const struct node_launch *launch)
{
    return launch->has_ranks_inside ? NO_RANK : launch->rank;
}

int32_t node_process_rank(const struct node *node, const struct node_process *process)
{
    return process->world_size ? process->rank
                               : node_launch_rank(&node->launches.items[process->launch]);
}

const struct column_summary *node_series_column(const struct node *node,
                                                const struct node_series *series, const char *name)
{
    static const struct column_summary absent = {0, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
    const struct node_layout *layout = &node->layouts.items[series->layout];
    for (size_t i = 0; i < layout->columns.count; i++)
        if (equals(layout->columns.items[i].name, name))
            return &series->columns[i];
    return &absent;
}

static void add_frames(void *context, uint32_t location, const struct source_frame *frames,
                       size_t count)
{
    struct node *node = context;
    node->locations.items[location].first_frame = (uint32_t)node->frames.count;
    node->locations.items[location].frame_count = (uint32_t)count;
    for (const struct source_frame *frame = frames; frame < frames + count; frame++)
        ARRAY_PUSH(node->frames, {frame->symbol ? pool_keep(&node->strings, frame->symbol) : NULL,
                                  pool_keep(&node->strings, frame->file), frame->line});
}

static bool is_unchanged(const struct node_module *module, const struct binary *binary)
{
    struct build_id recorded = build_id_from(module->build_id, module->build_id_size);
    return recorded.size ? build_id_equal(&recorded, &binary->build_id)
                         : module->size == binary->file.st_size &&
                               module->modified_ns == modified_ns(&binary->file);
}

void node_add_missing_lines(struct node *node)
{
    typedef ARRAY(struct source_query) queries;
    AUTO_FREE queries *by_module = xcalloc(node->modules.count, sizeof *by_module);
    for (uint32_t i = 0; i < node->locations.count; i++) {
        const struct node_location *location = &node->locations.items[i];
        const struct node_function *function = &node->functions.items[location->function];
        if (!location->frame_count)
            ARRAY_PUSH(by_module[function->module], {function->address + location->offset, i});
    }
    for (size_t i = 0; i < node->modules.count; i++) {
        const struct node_module *module = &node->modules.items[i];
        struct binary *binary =
            by_module[i].count && module->path[0] == '/' ? binary_open(module->path) : NULL;
        if (binary && is_unchanged(module, binary))
            source_lines_resolve(binary, true, by_module[i].items, by_module[i].count, add_frames,
                                 node);
        binary_close(binary);
        ARRAY_FREE(by_module[i]);
    }
}
