#include "source/cuda/client.h"

#include "base/clock.h"

#include <string.h>

static const struct {
    const char *topic, *reason, *fix;
} troubles[GPU_TROUBLES] = {
    [GPU_NO_CUPTI] = {TOPIC_GPU_TRACE, "CUPTI could not be used",
                      "install the CUDA toolkit's CUPTI, and add its folder to LD_LIBRARY_PATH"},
    [GPU_CUPTI_TAKEN] = {TOPIC_GPU_TRACE, "the job or another profiler holds CUPTI",
                         "run without the other profiler"},
    [GPU_STEPPED_BACK] = {TOPIC_GPU_TRACE,
                          "the job began to use CUPTI itself, so flopsight stepped back and saw "
                          "none of that process's later kernels",
                          "run without the job's own profiler"},
    [GPU_RECORDS_LOST] = {TOPIC_GPU_TRACE, "CUPTI dropped some records of kernels", ""},
    [GPU_COUNTERS_FORBIDDEN] =
        {TOPIC_GPU_COUNTERS, "the driver lets only administrators use the GPU's counters",
         "load the nvidia module with NVreg_RestrictProfilingToAdminUsers=0, "
         "or start the container with --cap-add=SYS_ADMIN"},
    [GPU_COUNTERS_BUSY] = {TOPIC_GPU_COUNTERS,
                           "another process held the GPU's counters, such as DCGM or another rank",
                           "if it is DCGM, run `dcgmi profile --pause` before the job"},
    [GPU_COUNTERS_FAILED] = {TOPIC_GPU_COUNTERS, "CUPTI could not count", ""},
    [GPU_COUNTER_UNUSABLE] = {TOPIC_GPU_BAD_COUNTER,
                              "the GPU lacks a counter, or it takes several passes", ""},
};

void cuda_write_trouble(struct record_writer *writer, enum gpu_trouble trouble, const char *detail)
{
    if (trouble >= GPU_TROUBLES)
        return;
    AUTO_FREE char *reason = *detail ? xasprintf("%s (%s)", troubles[trouble].reason, detail)
                                     : xstrdup(troubles[trouble].reason);
    record_note(writer, troubles[trouble].topic, reason, troubles[trouble].fix);
}

void cuda_client_start(struct cuda_client *client, const struct source_context *context,
                       uint32_t process, struct gpu_identity *identity, struct gpu_plan *plan)
{
    Rec__GpuClient__Counter counters[GPU_COUNTER_LIMIT], *pointers[GPU_COUNTER_LIMIT];
    Rec__GpuClient record = REC__GPU_CLIENT__INIT;
    record.id = client->id;
    record.process = process;
    record.uuid = identity->uuid;
    record.model = identity->model;
    record.chip = identity->chip;
    record.multiprocessors = identity->multiprocessors;
    record.clock_mhz = identity->clock_mhz;
    record.selection = (char *)(context->options->gpu_counters ?: "");
    record.counters = pointers;
    record.n_counters = plan->counter_count;
    for (uint32_t i = 0; i < plan->counter_count; i++) {
        rec__gpu_client__counter__init(pointers[i] = &counters[i]);
        counters[i].name = plan->counters[i].name;
        counters[i].gate = plan->counters[i].gate + 1;
        counters[i].repeats = plan->counters[i].repeats;
    }
    client->number = record_write(context->writer, &record.base);
}

static void write_shape(const struct cuda_client *client, struct record_writer *writer,
                        const struct gpu_entry *entry, const char *name)
{
    struct gpu_shape shape = entry->shape;
    AUTO_FREE char *kernel = xstrndup(name, entry->tail_size);
    Rec__GpuShape record = REC__GPU_SHAPE__INIT;
    record.client = client->number;
    record.number = shape.number;
    record.kernel = kernel;
    record.grid = shape.geometry.grid;
    record.block = shape.geometry.block;
    record.n_grid = record.n_block = COUNT_OF(shape.geometry.grid);
    record.arguments = shape.arguments;
    record.graph = shape.graph;
    record.is_graph = shape.is_graph;
    record_write(writer, &record.base);
}

static void write_sample(const struct cuda_client *client, struct record_writer *writer,
                         const struct gpu_entry *entry, const double *values)
{
    Rec__GpuSample record = REC__GPU_SAMPLE__INIT;
    record.client = client->number;
    record.shape = entry->sample.shape;
    record.launch = entry->sample.launch;
    record.first_counter = entry->sample.first_counter;
    record.values = (double *)values;
    record.n_values = entry->tail_size / sizeof *values;
    record_write(writer, &record.base);
}

static void add_launches(struct cuda_client *client, uint32_t shape, struct gpu_launches amounts)
{
    if (!shape || shape > GPU_SHAPE_LIMIT)
        return;
    while (client->launches.count < shape)
        ARRAY_PUSH(client->launches, {0});
    struct gpu_launches *sum = &client->launches.items[shape - 1];
    *sum = (struct gpu_launches){sum->count + amounts.count, sum->timed + amounts.timed,
                                 sum->ns + amounts.ns};
    client->has_news = true;
}

static void add_activity(struct cuda_client *client, const struct gpu_activity *activity)
{
    client->activity.busy_ns += activity->busy_ns;
    client->activity.measuring_ns += activity->measuring_ns;
    for (int i = 0; i < GPU_COPY_KINDS; i++) {
        client->activity.copies[i].count += activity->copies[i].count;
        client->activity.copies[i].bytes += activity->copies[i].bytes;
        client->activity.copies[i].ns += activity->copies[i].ns;
    }
    client->has_news = true;
}

void cuda_client_add(struct cuda_client *client, struct record_writer *writer,
                     const struct gpu_entry *entry, const void *tail)
{
    if (entry->kind == GPU_ENTRY_SHAPE)
        write_shape(client, writer, entry, tail);
    else if (entry->kind == GPU_ENTRY_SAMPLE)
        write_sample(client, writer, entry, tail);
    else if (entry->kind == GPU_ENTRY_LAUNCHES)
        add_launches(client, entry->launches.shape, entry->launches.amounts);
    else if (entry->kind == GPU_ENTRY_ACTIVITY)
        add_activity(client, &entry->activity);
}

void cuda_client_write(struct cuda_client *client, struct record_writer *writer)
{
    if (!client->has_news)
        return;
    ARRAY(uint32_t) steps = {0};
    ARRAY(uint64_t) counts = {0}, untimed = {0}, times = {0}, copies = {0};
    for (uint32_t shape = 1, previous = 0; shape <= client->launches.count; shape++) {
        struct gpu_launches *amounts = &client->launches.items[shape - 1];
        if (!amounts->count)
            continue;
        ARRAY_PUSH(steps, shape - previous);
        ARRAY_PUSH(counts, amounts->count);
        ARRAY_PUSH(untimed, amounts->count - amounts->timed);
        ARRAY_PUSH(times, amounts->ns);
        *amounts = (struct gpu_launches){0};
        previous = shape;
    }
    for (int i = 0; i < GPU_COPY_KINDS; i++) {
        ARRAY_PUSH(copies, client->activity.copies[i].count);
        ARRAY_PUSH(copies, client->activity.copies[i].bytes);
        ARRAY_PUSH(copies, client->activity.copies[i].ns);
    }
    Rec__GpuLaunches record = REC__GPU_LAUNCHES__INIT;
    record.client = client->number;
    record.time = record_time(writer, client->last_heard);
    record.busy_ns = client->activity.busy_ns;
    record.measuring_ns = client->activity.measuring_ns;
    RECORD_LIST(record, shape_steps, steps);
    RECORD_LIST(record, launches, counts);
    RECORD_LIST(record, untimed, untimed);
    RECORD_LIST(record, ns, times);
    RECORD_LIST(record, copies, copies);
    record_write(writer, &record.base);
    client->activity = (struct gpu_activity){0};
    client->has_news = false;
    ARRAY_FREE(steps);
    ARRAY_FREE(counts);
    ARRAY_FREE(untimed);
    ARRAY_FREE(times);
    ARRAY_FREE(copies);
}

void cuda_client_free(struct cuda_client *client)
{
    ARRAY_FREE(client->launches);
    free(client);
}
