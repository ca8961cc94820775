#include "source/sampler/rings.h"

#include "base/file.h"
#include "source/sampler/perf_events.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define BUDGET_PER_RANK (16 * MIB)
#define LARGEST_RING (2 * MIB)
#define SMALLEST_RING (128 * KIB)
#define LARGEST_RECORD (64 * KIB)

static size_t mapped_size(const struct rings *rings)
{
    return rings->size + sysconf(_SC_PAGESIZE);
}

static void close_all(struct rings *rings)
{
    ARRAY_FOR_EACH(ring, rings->all) {
        munmap(ring->control, mapped_size(rings));
        close(ring->descriptor);
    }
    ARRAY_FREE(rings->all);
}

void rings_free(struct rings *rings)
{
    close_all(rings);
    ARRAY_FREE(rings->entries);
    text_free(&rings->scratch);
}

/* The ring belongs to an event of our own, so that it outlives every rank. */
static int add_ring(struct rings *rings, const struct source_context *context, int cpu)
{
    struct perf_event_attr attributes = perf_dummy_attributes();
    attributes.disabled = 0;
    attributes.comm = 1;
    attributes.watermark = 1;
    attributes.wakeup_watermark = (uint32_t)(rings->size / 2);
    int descriptor = perf_open(&attributes, 0, cpu);
    if (descriptor < 0)
        return descriptor;
    void *memory =
        mmap(NULL, mapped_size(rings), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (memory == MAP_FAILED) {
        close(descriptor);
        return -ENOMEM;
    }
    ARRAY_PUSH(rings->all, {.cpu = cpu, .descriptor = descriptor, .control = memory});
    source_watch(context, descriptor);
    return 0;
}

static int list_rings(struct rings *rings, const struct source_context *context,
                      const struct cpu_mask *cpus, struct handover *handover)
{
    handover->descriptors.count = 0;
    for (int cpu = 0; cpu < CPU_LIMIT; cpu++) {
        if (!CPU_ISSET_S(cpu, sizeof *cpus, cpus->sets))
            continue;
        size_t index = 0;
        while (index < rings->all.count && rings->all.items[index].cpu != cpu)
            index++;
        int result = index < rings->all.count ? 0 : add_ring(rings, context, cpu);
        if (result < 0) {
            handover->descriptors.count = 0;
            return result;
        }
        ARRAY_PUSH(handover->descriptors, rings->all.items[index].descriptor);
    }
    return 0;
}

static int make_first_rings(struct rings *rings, const struct source_context *context,
                            const struct launch *launch, struct handover *handover)
{
    const struct cpu_mask *cpus = &launch->possible_cpus;
    size_t share = BUDGET_PER_RANK * MAX(launch->rank.local_size, 1) /
                   MAX(CPU_COUNT_S(sizeof *cpus, cpus->sets), 1);
    rings->size = LARGEST_RING;
    while (rings->size > MAX(share, SMALLEST_RING))
        rings->size /= 2;
    for (;; rings->size /= 2) {
        int result = list_rings(rings, context, cpus, handover);
        if (result < 0)
            close_all(rings);
        if (result != -ENOMEM || rings->size == SMALLEST_RING)
            return result;
    }
}

static void explain_locked_memory(struct shortfall *shortfall)
{
    struct rlimit locked = {0};
    int64_t allowance = 0;
    getrlimit(RLIMIT_MEMLOCK, &locked);
    machine_read_integer(&allowance, "/proc/sys/kernel/perf_event_mlock_kb");
    snprintf(shortfall->reason, sizeof shortfall->reason,
             "perf's buffers do not fit in ulimit -l (%jd KiB) and what is left of "
             "kernel.perf_event_mlock_kb (%" PRId64 " KiB a CPU)",
             locked.rlim_cur == RLIM_INFINITY ? -1 : (intmax_t)(locked.rlim_cur / KIB), allowance);
    snprintf(shortfall->fix, sizeof shortfall->fix, "raise ulimit -l");
}

void rings_offer(struct rings *rings, const struct source_context *context,
                 const struct launch *launch, struct sampler_offer *offer,
                 struct handover *handover)
{
    if (!rings->failure.reason[0]) {
        int result = rings->all.count ? list_rings(rings, context, &launch->possible_cpus, handover)
                                      : make_first_rings(rings, context, launch, handover);
        if (result == -ENOMEM)
            explain_locked_memory(&rings->failure);
        else if (result < 0)
            perf_explain_failure(result, &rings->failure);
    }
    offer->ring_size = rings->size;
    offer->no_rings = rings->failure;
}

static const uint8_t *bytes_at(const struct rings *rings, const struct ring *ring,
                               uint64_t position)
{
    return (const uint8_t *)ring->control + ring->control->data_offset + position % rings->size;
}

/* Records are whole words, so no word wraps around. */
static int64_t time_of(const struct rings *rings, const struct ring *ring, uint64_t position,
                       const struct perf_event_header *record)
{
    int64_t time;
    size_t offset =
        record->type == PERF_RECORD_SAMPLE ? 2 * sizeof time : record->size - sizeof time;
    memcpy(&time, bytes_at(rings, ring, position + offset), sizeof time);
    return time;
}

static const struct perf_event_header *whole_record(struct rings *rings, const struct ring *ring,
                                                    uint64_t position)
{
    const struct perf_event_header *record = (const void *)bytes_at(rings, ring, position);
    size_t before_end = rings->size - position % rings->size;
    if (record->size <= before_end)
        return record;
    text_truncate(&rings->scratch, 0);
    text_append_bytes(&rings->scratch, record, before_end);
    text_append_bytes(&rings->scratch, bytes_at(rings, ring, 0), record->size - before_end);
    return (const void *)rings->scratch.bytes;
}

static int compare_entries(const void *left, const void *right)
{
    const struct ring_entry *a = left, *b = right;
    return COMPARE(a->time, b->time) ?: COMPARE(a->position, b->position);
}

/* The kernel says how much a full ring dropped only with that ring's next record, and the job may
 * never run on its CPU again. Setting our own name there makes one. */
static void ask_for_lost_count(const struct ring *ring)
{
    struct cpu_mask before, there = {0};
    char name[16] = "";
    CPU_SET_S(ring->cpu, sizeof there, there.sets);
    if (sched_getaffinity(0, sizeof before, before.sets) < 0 ||
        sched_setaffinity(0, sizeof there, there.sets) < 0)
        return;
    prctl(PR_GET_NAME, name);
    prctl(PR_SET_NAME, name);
    sched_setaffinity(0, sizeof before, before.sets);
}

void rings_drain(struct rings *rings, int64_t now, ring_visitor *visit, void *context)
{
    rings->entries.count = 0;
    ARRAY_FOR_EACH(ring, rings->all) {
        uint64_t written = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
        while (ring->head < written) {
            const struct perf_event_header *record =
                (const void *)bytes_at(rings, ring, ring->head);
            int64_t time = time_of(rings, ring, ring->head, record);
            /* A later record waits: what it follows from may be in a ring that we have passed.
             * In a time namespace the kernel's clock is not ours, and nothing can wait. */
            if (time > now && time < now + SECOND)
                break;
            ARRAY_PUSH(rings->entries, {time, ring->head, (uint32_t)(ring - rings->all.items)});
            ring->head += record->size;
        }
    }
    ARRAY_SORT(rings->entries, compare_entries);
    ARRAY_FOR_EACH(entry, rings->entries)
        visit(context, whole_record(rings, &rings->all.items[entry->ring], entry->position),
              entry->time);
    ARRAY_FOR_EACH(ring, rings->all) {
        uint64_t used =
            __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE) - ring->control->data_tail;
        __atomic_store_n(&ring->control->data_tail, ring->head, __ATOMIC_RELEASE);
        if (rings->size - used < MIN(LARGEST_RECORD, rings->size / 4))
            ask_for_lost_count(ring);
    }
}
