#include "analysis/loader.h"

#include "base/clock.h"
#include "record/reader.h"

#include <math.h>

#define RANK_LIMIT (1 << 24)

uint32_t loader_offset(struct loader *loader, size_t first, size_t count, uint32_t number)
{
    bool valid = number > 0 && first + number <= count;
    loader->invalid |= !valid;
    return valid ? (uint32_t)(first + number - 1) : NO_INDEX;
}

uint32_t loader_translate(struct loader *loader, const index_list *list, uint32_t number)
{
    uint32_t position = loader_offset(loader, 0, list->count, number);
    return position == NO_INDEX ? NO_INDEX : list->items[position];
}

double loader_time(struct loader *loader, int64_t nanoseconds)
{
    double time = loader->time_offset + to_seconds(nanoseconds);
    loader->node->last_time = fmax(loader->node->last_time, time);
    return time;
}

static void load_header(struct loader *loader, const Rec__Header *header)
{
    struct node *node = loader->node;
    if (node->files++ == 0) {
        node->host = pool_keep(&loader->run->strings, header->host);
        node->start_time_ns = header->start_time_ns;
        node->online_cpus = header->online_cpus;
        node->cpu_model = pool_keep(&loader->run->strings, header->cpu_model);
    }
    node->nested |= header->nested;
    loader->time_offset =
        to_seconds((int64_t)((uint64_t)header->start_time_ns - (uint64_t)node->start_time_ns));
    loader->has_header = true;
    run_add_header(loader->run, header);
}

static void load_launch(struct loader *loader, const Rec__Launch *record)
{
    struct node *node = loader->node;
    int32_t rank = record->world_size ? record->rank : NO_RANK;
    loader->invalid |= record->rank < 0 || record->rank > RANK_LIMIT;
    if (loader->invalid)
        return;
    size_t index = record->resumed ? 0 : node->launches.count;
    while (index < node->launches.count && (node->launches.items[index].pid != record->pid ||
                                            node->launches.items[index].rank != rank))
        index++;
    if (index == node->launches.count)
        ARRAY_PUSH(node->launches, {.pid = record->pid,
                                    .rank = rank,
                                    .world_size = record->world_size,
                                    .allowed_cpus = record->allowed_cpus,
                                    .started = loader_time(loader, record->time)});
    node->launches.items[index].resumed |= record->resumed;
    ARRAY_PUSH(loader->launches, (uint32_t)index);
    if (*record->launcher)
        loader->run->launcher = pool_keep(&loader->run->strings, record->launcher);
}

static struct node_launch *launch_numbered(struct loader *loader, uint32_t number)
{
    uint32_t index = loader_translate(loader, &loader->launches, number);
    return index == NO_INDEX ? NULL : &loader->node->launches.items[index];
}

static void load_launch_end(struct loader *loader, const Rec__LaunchEnd *record)
{
    struct node_launch *launch = launch_numbered(loader, record->launch);
    if (!launch)
        return;
    launch->ended = true;
    launch->end = *record;
    launch->ended_at = loader_time(loader, record->time);
    launch->started = launch->ended_at - to_seconds(record->wall_ns);
}

static void load_sampler(struct loader *loader, const Rec__Sampler *record)
{
    struct node_launch *launch = launch_numbered(loader, record->launch);
    if (launch) {
        launch->method = record->method;
        launch->includes_system = record->includes_system;
        launch->ns_per_cycle =
            record->cycles ? (double)record->running_ns / (double)record->cycles : 0;
    }
}

static uint32_t new_process(struct loader *loader, uint32_t launch, int32_t pid)
{
    struct node *node = loader->node;
    /* A recorder that takes over meets the same processes again. */
    for (size_t i = node->processes.count; node->launches.items[launch].resumed && i-- > 0;)
        if (node->processes.items[i].pid == pid && node->processes.items[i].launch == launch)
            return (uint32_t)i;
    ARRAY_PUSH(node->processes, {.launch = launch,
                                 .pid = pid,
                                 .cpu = {NAN, NAN},
                                 .peak_resident = NAN,
                                 .peak_threads = NAN,
                                 .last_seen = NAN});
    return (uint32_t)node->processes.count - 1;
}

static void load_process(struct loader *loader, const Rec__Process *record)
{
    struct node *node = loader->node;
    uint32_t launch = loader_translate(loader, &loader->launches, record->launch);
    loader->invalid |= record->rank < 0 || record->rank > RANK_LIMIT;
    if (!loader->invalid && record->id == loader->processes.count + 1)
        ARRAY_PUSH(loader->processes, new_process(loader, launch, record->pid));
    uint32_t index = loader_translate(loader, &loader->processes, record->id);
    if (loader->invalid)
        return;
    struct node_process *process = &node->processes.items[index];
    process->parent_pid = record->parent_pid;
    process->name = pool_keep(&node->strings, record->name);
    if (record->world_size) {
        process->rank = record->rank;
        process->world_size = record->world_size;
        node->launches.items[process->launch].has_ranks_inside = true;
    }
}

static void load_thread(struct loader *loader, const Rec__Thread *record)
{
    struct node *node = loader->node;
    uint32_t process = loader_translate(loader, &loader->processes, record->process);
    if (loader->invalid || record->id != loader->threads.count + 1)
        return;
    struct map *by_tid = &node->threads_by_tid;
    uint64_t key = map_pair(process, record->tid);
    if (!map_get(by_tid, key)) {
        ARRAY_PUSH(node->threads,
                   {process, record->tid, pool_keep(&node->strings, record->name), 0});
        map_put(by_tid, key, node->threads.count);
    }
    ARRAY_PUSH(loader->threads, (uint32_t)map_get(by_tid, key) - 1);
}

static void load_usage(struct loader *loader, const Rec__Usage *usage)
{
    struct node *node = loader->node;
    loader_time(loader, usage->time);
    node->usage = *usage;
    node->cpu_so_far.user = fmax(node->cpu_so_far.user, to_seconds(usage->user_ns));
    node->cpu_so_far.system = fmax(node->cpu_so_far.system, to_seconds(usage->system_ns));
    node->peak_resident = fmax(node->peak_resident, (double)usage->peak_resident_bytes);
    node->peak_processes = MAX(node->peak_processes, usage->peak_processes);
    node->peak_threads = MAX(node->peak_threads, usage->peak_threads);
}

bool load_record(void *context, const Rec__Record *record)
{
    struct loader *loader = context;
    if (loader->has_header == (record->kind_case == REC__RECORD__KIND_HEADER)) {
        loader->invalid = true;
        return false;
    }
    switch (record->kind_case) {
    case REC__RECORD__KIND_HEADER:
        load_header(loader, record->header);
        break;
    case REC__RECORD__KIND_LAUNCH:
        load_launch(loader, record->launch);
        break;
    case REC__RECORD__KIND_LAUNCH_END:
        load_launch_end(loader, record->launch_end);
        break;
    case REC__RECORD__KIND_SAMPLER:
        load_sampler(loader, record->sampler);
        break;
    case REC__RECORD__KIND_PROCESS:
        load_process(loader, record->process);
        break;
    case REC__RECORD__KIND_THREAD:
        load_thread(loader, record->thread);
        break;
    case REC__RECORD__KIND_USAGE:
        load_usage(loader, record->usage);
        break;
    case REC__RECORD__KIND_NOTE:
        run_add_note(loader->run, record->note);
        break;
    case REC__RECORD__KIND_END:
        loader->has_end = true;
        break;
    default:
        load_profile_record(loader, record);
        load_series_record(loader, record);
        load_gpu_record(loader, record);
        load_file_record(loader, record);
        load_memory_record(loader, record);
        load_counter_record(loader, record);
        load_work_record(loader, record);
        load_device_record(loader, record);
    }
    return !loader->invalid;
}

void loader_free(struct loader *loader)
{
    ARRAY_FREE(loader->devices);
    ARRAY_FREE(loader->launches);
    ARRAY_FREE(loader->processes);
    ARRAY_FREE(loader->threads);
    ARRAY_FREE(loader->gpu_clients);
    ARRAY_FREE(loader->strings);
    ARRAY_FREE(loader->paths);
}

int load_file(struct run *run, struct node *node, const char *path, struct error *error)
{
    struct loader loader = {
        .run = run,
        .node = node,
        .first_module = node->modules.count,
        .first_function = node->functions.count,
        .first_location = node->locations.count,
        .first_stack = node->stacks.count,
        .first_layout = node->layouts.count,
        .first_series = node->series.count,
        .first_gpu = node->gpus.count,
        .first_meter = node->meters.count,
    };
    int result = record_read_file(path, load_record, &loader, error);
    if (result == 0 && loader.invalid)
        result = error_set(error, EBADMSG, "%s has a record that makes no sense", path);
    if (result == 0 && !loader.has_header)
        result = error_set(error, ENODATA, "%s holds no records", path);
    node->unfinished_files += !loader.has_end;
    loader_free(&loader);
    return result;
}
