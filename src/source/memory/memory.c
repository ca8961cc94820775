/* The kernel walks every page table for these figures, which takes milliseconds for each gigabyte.
 * So a thread asks, within a budget, and mostly when the job's size has changed. */
#include "source/memory/memory.h"

#include "base/clock.h"
#include "base/file.h"
#include "host/cpu.h"

#include <pthread.h>
#include <string.h>

#define FIRST_ALLOWANCE (40 * MILLISECOND)
/* After that, one part in this many of each rank's time. */
#define COST_DIVISOR 1000
#define NOTICEABLE_CHANGE 0.02
#define NUMA_NODE_LIMIT 1024

struct look {
    ARRAY(pid_t) pids;
    ARRAY(uint32_t) ids;
    ARRAY(int64_t) bytes;
    bool by_numa_node;
    struct map numa_bytes;
    int64_t time, cost;
};

struct memory {
    const struct source_context *context;
    struct cpu_mask job_cpus;
    size_t launches;
    bool described, looking;
    int only_numa_node; /* -1 if there are several */
    pthread_t thread;
    struct look look;
    int64_t spent, resident_at_look;
};

/* Each line is a mapping, with words such as N1=512, and its page size last. */
static void add_numa_placement(struct look *look, char *maps, int64_t proportional)
{
    double bytes[NUMA_NODE_LIMIT] = {0}, total = 0;
    for (char *line; (line = strsep(&maps, "\n"));) {
        const char *page_size = strstr(line, " kernelpagesize_kB=");
        for (char *at = line; page_size && (at = strstr(at, " N"));) {
            long node = strtol(at + 2, &at, 10);
            double size =
                *at == '=' ? strtod(at + 1, NULL) * strtod(strchr(page_size, '=') + 1, NULL) : 0;
            bytes[CLAMP(node, 0, NUMA_NODE_LIMIT - 1)] += size;
            total += size;
        }
    }
    for (int node = 0; node < NUMA_NODE_LIMIT && total > 0; node++)
        map_add(&look->numa_bytes, node, (uint64_t)((double)proportional * bytes[node] / total));
}

static void *take_look(void *context)
{
    struct look *look = context;
    AUTO_TEXT struct text content = {0};
    ARRAY_FOR_EACH(pid, look->pids) {
        int64_t kibibytes = process_read(&content, "/proc/%d/smaps_rollup", *pid)
                                ? find_integer_field(content.bytes, "Pss", 0)
                                : 0;
        ARRAY_PUSH(look->bytes, kibibytes * (int64_t)KIB);
        if (look->by_numa_node && process_read(&content, "/proc/%d/numa_maps", *pid))
            add_numa_placement(look, content.bytes, kibibytes * (int64_t)KIB);
    }
    look->cost = clock_read(CLOCK_THREAD_CPUTIME_ID);
    return NULL;
}

static void write_look(struct memory *memory)
{
    struct look *look = &memory->look;
    ARRAY(uint32_t) nodes = {0};
    ARRAY(int64_t) node_bytes = {0};
    ARRAY_FOR_EACH(bytes, look->bytes)
        if (!look->by_numa_node)
            map_add(&look->numa_bytes, memory->only_numa_node, *bytes);
    MAP_FOR_EACH(entry, &look->numa_bytes) {
        ARRAY_PUSH(nodes, (uint32_t)entry->key);
        ARRAY_PUSH(node_bytes, (int64_t)entry->value);
    }
    Rec__Memory record = REC__MEMORY__INIT;
    record.time = record_time(memory->context->writer, look->time);
    RECORD_LIST(record, processes, look->ids);
    RECORD_LIST(record, proportional_bytes, look->bytes);
    RECORD_LIST(record, numa_nodes, nodes);
    RECORD_LIST(record, numa_bytes, node_bytes);
    record_write(memory->context->writer, &record.base);
    ARRAY_FREE(nodes);
    ARRAY_FREE(node_bytes);
    map_free(&look->numa_bytes);
    memory->spent += look->cost;
    memory->looking = false;
}

static void flush(void *source, int64_t now UNUSED)
{
    struct memory *memory = source;
    if (!memory->described) {
        AUTO_TEXT struct text nodes = {0};
        bool known = machine_read(&nodes, "/sys/devices/system/node/has_memory");
        memory->only_numa_node = !known                             ? 0
                                 : cpu_list_count(nodes.bytes) == 1 ? cpu_list_next(nodes.bytes, -1)
                                                                    : -1;
        write_machine(memory->context->writer, &memory->job_cpus);
        memory->described = true;
    }
    if (memory->looking && pthread_tryjoin_np(memory->thread, NULL) == 0)
        write_look(memory);
}

static bool is_running(const struct process *process)
{
    return !process->found_gone && process->resident_bytes;
}

static void tick(void *source, int64_t now)
{
    struct memory *memory = source;
    struct process_table *processes = memory->context->processes;
    struct look *look = &memory->look;
    flush(memory, now);
    int64_t resident = 0, age = now - memory->context->started;
    MAP_FOR_EACH(entry, &processes->by_pid)
        resident += is_running((struct process *)entry->value)
                        ? ((struct process *)entry->value)->resident_bytes
                        : 0;
    /* Writing to a page shared since a fork uses more memory, and changes no resident size. */
    bool due =
        (double)llabs(resident - memory->resident_at_look) > (double)resident * NOTICEABLE_CHANGE ||
        now - look->time > age / 4;
    if (memory->looking || !resident || !due ||
        memory->spent > FIRST_ALLOWANCE + age * (int64_t)memory->launches / COST_DIVISOR)
        return;

    look->pids.count = look->ids.count = look->bytes.count = 0;
    MAP_FOR_EACH(entry, &processes->by_pid) {
        struct process *process = (struct process *)entry->value;
        if (is_running(process)) {
            ARRAY_PUSH(look->pids, process->pid);
            ARRAY_PUSH(look->ids, process_id(processes, process));
        }
    }
    look->time = now;
    look->by_numa_node = memory->only_numa_node < 0;
    memory->resident_at_look = resident;
    memory->looking = pthread_create(&memory->thread, NULL, take_look, look) == 0;
}

static void *open_source(const struct source_context *context)
{
    struct memory *memory = NEW(struct memory);
    memory->context = context;
    return memory;
}

static void adopt(void *source, struct launch *launch, struct handover *attachment UNUSED)
{
    struct memory *memory = source;
    memory->launches++;
    /* A launcher binds each rank to a part of what the job has. Without one, the binding is the
     * user's. */
    const struct cpu_mask *cpus =
        launch->rank.world_size ? &launch->possible_cpus : &launch->allowed_cpus;
    CPU_OR_S(sizeof *cpus, memory->job_cpus.sets, memory->job_cpus.sets, cpus->sets);
}

static void close_source(void *source)
{
    struct memory *memory = source;
    if (memory->looking && pthread_join(memory->thread, NULL) == 0)
        write_look(memory);
    ARRAY_FREE(memory->look.pids);
    ARRAY_FREE(memory->look.ids);
    ARRAY_FREE(memory->look.bytes);
    free(memory);
}

const struct source_ops memory_source = {
    .open = open_source, .adopt = adopt, .tick = tick, .flush = flush, .close = close_source};
