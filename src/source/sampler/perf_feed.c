#include "source/sampler/feeds.h"
#include "source/sampler/perf_events.h"

#include <string.h>
#include <unistd.h>

struct fork_record {
    struct perf_event_header header;
    int32_t pid, parent, tid;
};

struct name_record {
    struct perf_event_header header;
    int32_t pid, tid;
    char name[];
};

struct map_record {
    struct perf_event_header header;
    int32_t pid, tid;
    uint64_t start, size, offset;
    union {
        struct {
            uint32_t major, minor;
            uint64_t inode, generation;
        };
        struct {
            uint8_t build_id_size, reserved[3], build_id[BUILD_ID_LIMIT];
        };
    };
    uint32_t protection, flags;
    char path[];
};

struct lost_record {
    struct perf_event_header header;
    uint64_t event, count;
};

struct sample_record {
    struct perf_event_header header;
    int32_t pid, tid;
    uint64_t time, period, abi;
    /* Unless the ABI is "none": the registers, the stack's size, the stack, and its used size. */
    uint64_t words[];
};

static void read_registers(const uint64_t *words, struct registers *registers)
{
#ifdef __x86_64__
    static const uint8_t order[REGISTER_COUNT] = {0,  3,  2,  1,  4,  5,  6,  7, 9,
                                                  10, 11, 12, 13, 14, 15, 16, 8};
    for (int i = 0; i < REGISTER_COUNT; i++)
        registers->values[i] = words[order[i]];
#else
    memcpy(registers->values, words, sizeof registers->values);
#endif
}

static struct process *process_of(const struct feed *feed, pid_t pid)
{
    return process_discover(feed->context->processes, pid, feed->launch);
}

static void on_sample(struct feed *feed, const struct sample_record *record, int64_t time)
{
    struct process *process = process_of(feed, record->pid);
    if (!process) {
        profile_lost(feed->profile, 1);
        return;
    }
    bool cycles = map_get(&feed->counts_cycles, process->launch->number);
    struct raw_sample sample = {
        .tid = record->tid,
        .time = time,
        .weight_ns = (int64_t)record->period / (cycles ? ASSUMED_CYCLES_PER_NS : 1),
        .in_kernel = (record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER,
    };
    if (record->abi != PERF_SAMPLE_REGS_ABI_NONE)
        read_registers(record->words, &sample.registers);
    const uint64_t *stack = record->words + REGISTER_COUNT;
    if (record->abi == PERF_SAMPLE_REGS_ABI_64 && stack[0])
        sample.stack = (struct stack_copy){sample.registers.values[REGISTER_SP],
                                           (const uint8_t *)(stack + 1), stack[1 + stack[0] / 8]};
    profile_sample(feed->profile, process, &sample);
}

static void on_fork(struct feed *feed, const struct fork_record *record, int64_t time)
{
    /* A thread, or a helper that a vendor's library started from the recorder. */
    if (record->pid == record->parent || record->parent == getpid())
        return;
    process_of(feed, record->parent);
    struct process *child =
        process_started(feed->context->processes, record->pid, record->parent, feed->launch, time);
    if (child)
        profile_forked(feed->profile, child);
    feed->saw_new_code = true;
}

static void on_name(struct feed *feed, const struct name_record *record)
{
    bool is_exec = record->header.misc & PERF_RECORD_MISC_COMM_EXEC;
    struct process *process = is_exec ? process_of(feed, record->pid) : NULL;
    if (process) {
        process_execed(feed->context->processes, process, record->name);
        profile_unmap_all(feed->profile, process);
    }
}

static void on_map(struct feed *feed, const struct map_record *record)
{
    struct mapped_file file = {.path = record->path};
    if (record->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID)
        file.build_id = build_id_from(record->build_id, record->build_id_size);
    else
        file.inode = record->inode;
    struct process *process = process_of(feed, record->pid);
    if (process)
        profile_map(feed->profile, process, record->start, record->size, record->offset, &file);
    feed->saw_new_code |= file.inode || file.build_id.size;
}

void feed_perf_record(void *feed, const struct perf_event_header *record, int64_t time)
{
    switch (record->type) {
    case PERF_RECORD_SAMPLE:
        on_sample(feed, (const void *)record, time);
        break;
    case PERF_RECORD_FORK:
        on_fork(feed, (const void *)record, time);
        break;
    case PERF_RECORD_COMM:
        on_name(feed, (const void *)record);
        break;
    case PERF_RECORD_MMAP2:
        on_map(feed, (const void *)record);
        break;
    case PERF_RECORD_LOST:
        profile_lost(((struct feed *)feed)->profile, ((const struct lost_record *)record)->count);
        break;
    default:
        break;
    }
}
