#include "analysis/gpu_work/totals.h"
#include "analysis/loader.h"
#include "base/clock.h"
#include "base/hash.h"

#include <math.h>

#define SHAPE_LIMIT (1 << 16)
#define COUNTER_LIMIT 256

void gpu_clients_free(gpu_clients *clients)
{
    ARRAY_FOR_EACH(client, *clients) {
        ARRAY_FOR_EACH(shape, client->shapes)
            free(shape->tallies);
        ARRAY_FREE(client->counters);
        ARRAY_FREE(client->shapes);
        ARRAY_FREE(client->intervals);
        ARRAY_FREE(client->steps);
    }
    ARRAY_FREE(*clients);
}

static void load_client(struct loader *loader, const Rec__GpuClient *record)
{
    gpu_clients *clients = &loader->node->gpu_clients;
    struct pool *strings = &loader->run->strings;
    uint32_t process = loader_translate(loader, &loader->processes, record->process), index = 0;
    loader->invalid |= record->n_counters > COUNTER_LIMIT;
    for (size_t i = 0; i < record->n_counters; i++)
        loader->invalid |= record->counters[i]->gate > i;
    if (loader->invalid)
        return;
    while (index < clients->count && clients->items[index].id != record->id)
        index++;
    ARRAY_PUSH(loader->gpu_clients, index);
    if (index < clients->count)
        return;
    struct gpu_client *client =
        ARRAY_PUSH(*clients, {record->id, process, pool_keep(strings, record->uuid),
                              pool_keep(strings, record->model), pool_keep(strings, record->chip),
                              pool_keep(strings, record->selection), record->multiprocessors,
                              .clock_mhz = record->clock_mhz});
    for (size_t i = 0; i < record->n_counters; i++)
        ARRAY_PUSH(client->counters, {pool_keep(strings, record->counters[i]->name),
                                      record->counters[i]->gate, record->counters[i]->repeats});
}

static struct gpu_client *client_numbered(struct loader *loader, uint32_t number)
{
    uint32_t index = loader_translate(loader, &loader->gpu_clients, number);
    return index == NO_INDEX ? NULL : &loader->node->gpu_clients.items[index];
}

/* After a recorder has died, a shape's launches can come before its description. */
static struct client_shape *shape_numbered(struct loader *loader, struct gpu_client *client,
                                           uint32_t number)
{
    loader->invalid |= !number || number > SHAPE_LIMIT;
    if (!client || loader->invalid)
        return NULL;
    while (client->shapes.count < number)
        ARRAY_PUSH(client->shapes, {0});
    return &client->shapes.items[number - 1];
}

static void load_shape(struct loader *loader, const Rec__GpuShape *record)
{
    struct gpu_client *client = client_numbered(loader, record->client);
    loader->invalid |= record->graph >= record->number || (record->graph && record->is_graph);
    struct client_shape *shape = shape_numbered(loader, client, record->number);
    if (!shape)
        return;
    shape->kernel = pool_keep(&loader->node->strings, record->kernel);
    shape->geometry = hash_bytes(hash_bytes(0, record->grid, record->n_grid * sizeof(uint32_t)),
                                 record->block, record->n_block * sizeof(uint32_t));
    shape->arguments = record->arguments;
    shape->graph = record->graph;
    shape->is_graph = record->is_graph;
}

static void load_launches(struct loader *loader, const Rec__GpuLaunches *record)
{
    struct gpu_client *client = client_numbered(loader, record->client);
    size_t count = record->n_shape_steps;
    loader->invalid |= record->n_launches != count || record->n_untimed != count ||
                       record->n_ns != count || record->n_copies < 3UL * COPY_KINDS;
    if (!client || loader->invalid)
        return;
    bool over_time = run_wants_table(loader->run, GPU_TIMELINE_TABLE);
    for (uint32_t i = 0, number = 0; i < count; i++) {
        struct client_shape *shape =
            shape_numbered(loader, client, number += record->shape_steps[i]);
        if (!shape)
            return;
        bool was_behind = shape->runs.launches < shape->last_sampled_launch;
        shape->runs.launches += (double)record->launches[i];
        shape->runs.timed += fmax((double)record->launches[i] - (double)record->untimed[i], 0);
        shape->runs.seconds += (double)record->ns[i] / SECOND;
        if (was_behind)
            shape->sampled_runs = shape->runs;
        if (over_time)
            ARRAY_PUSH(client->steps, {number - 1, (double)record->launches[i]});
    }
    double time = loader_time(loader, record->time), busy = (double)record->busy_ns / SECOND;
    if (over_time)
        ARRAY_PUSH(client->intervals, {time, busy, count});
    client->busy_seconds += busy;
    client->measuring_seconds += (double)record->measuring_ns / SECOND;
    for (size_t i = 0; i < COPY_KINDS; i++) {
        client->copies[i].count += (double)record->copies[3 * i];
        client->copies[i].bytes += (double)record->copies[3 * i + 1];
        client->copies[i].seconds += (double)record->copies[3 * i + 2] / SECOND;
    }
}

static void tally_add(struct sample_tally *tally, double launch, double value)
{
    double weight = fmax(launch - tally->weights, 1);
    tally->least = tally->count > 0 ? fmin(tally->least, value) : value;
    tally->most = fmax(tally->most, value);
    tally->count++;
    tally->sum += value;
    tally->squares += value * value;
    tally->weights += weight;
    tally->squared_weights += weight * weight;
    tally->weighted_sum += weight * value;
}

static void load_sample(struct loader *loader, const Rec__GpuSample *record)
{
    struct gpu_client *client = client_numbered(loader, record->client);
    struct client_shape *shape = shape_numbered(loader, client, record->shape);
    loader->invalid |= !shape || record->first_counter + record->n_values > client->counters.count;
    if (!shape || loader->invalid)
        return;
    shape->tallies = shape->tallies ?: xcalloc(client->counters.count, sizeof *shape->tallies);
    shape->last_sampled_launch = (double)record->launch;
    shape->sampled_runs = shape->runs;
    for (size_t i = 0; i < record->n_values; i++)
        if (isfinite(record->values[i]))
            tally_add(&shape->tallies[record->first_counter + i], (double)record->launch,
                      record->values[i]);
}

void load_gpu_record(struct loader *loader, const Rec__Record *record)
{
    if (record->kind_case == REC__RECORD__KIND_GPU_CLIENT)
        load_client(loader, record->gpu_client);
    else if (record->kind_case == REC__RECORD__KIND_GPU_SHAPE)
        load_shape(loader, record->gpu_shape);
    else if (record->kind_case == REC__RECORD__KIND_GPU_LAUNCHES)
        load_launches(loader, record->gpu_launches);
    else if (record->kind_case == REC__RECORD__KIND_GPU_SAMPLE)
        load_sample(loader, record->gpu_sample);
}
