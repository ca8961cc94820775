#include "source/sampler/profile.h"

#include "base/file.h"
#include "base/hash.h"
#include "source/code/code.h"
#include "source/code/generated.h"
#include "source/code/space.h"
#include "source/sampler/schedule.h"

#include <string.h>

/* Past these, what is remembered is dropped and written again as it comes up. */
#define CACHED_STACK_LIMIT 190000
#define CACHED_THREAD_LIMIT 4096
#define PENDING_SAMPLE_LIMIT 20000
#define DEPTH_LIMIT 1024

struct sampled_process {
    uint64_t serial;
    uint64_t filled_round;
    pid_t pid;
    struct space space;
    struct generated_code generated;
    struct map threads; /* ids by tid */
};

struct profile {
    const struct source_context *context;
    struct code *code;
    struct map processes; /* by pid */
    struct map stack_numbers;
    uint32_t stack_count, thread_count;
    /* Not yet written. */
    ARRAY(uint32_t) parent_distances, locations, threads, stacks, weights;
    ARRAY(int32_t) time_steps;
    int64_t first_time, last_time_ms;
    uint64_t lost;
};

struct profile *profile_new(const struct source_context *context)
{
    struct profile *profile = NEW(struct profile);
    profile->context = context;
    profile->code = context->code;
    return profile;
}

static void name_generated_code(struct profile *profile, struct sampled_process *sampled, bool last)
{
    int64_t run_began = clock_read(CLOCK_REALTIME) - (clock_now() - profile->context->started);
    generated_name(profile->code, &sampled->generated, sampled->pid, run_began, last);
}

static void sampled_process_free(struct profile *profile, struct sampled_process *sampled)
{
    if (!sampled)
        return;
    name_generated_code(profile, sampled, true);
    generated_free(&sampled->generated);
    ARRAY_FREE(sampled->space.mappings);
    map_free(&sampled->threads);
    free(sampled);
}

static struct sampled_process *state_of(struct profile *profile, const struct process *process)
{
    struct sampled_process *sampled = map_get_pointer(&profile->processes, process->pid);
    if (!sampled || sampled->serial != process->serial) {
        sampled_process_free(profile, sampled);
        sampled = NEW(struct sampled_process);
        sampled->serial = process->serial;
        sampled->pid = process->pid;
        map_put_pointer(&profile->processes, process->pid, sampled);
    }
    return sampled;
}

void profile_begin_round(struct profile *profile)
{
    profile->code->round++;
}

void profile_forked(struct profile *profile, const struct process *child)
{
    struct space *space = &state_of(profile, child)->space;
    const struct sampled_process *parent = map_get_pointer(&profile->processes, child->parent_pid);
    space->mappings.count = 0;
    if (parent)
        ARRAY_FOR_EACH(mapping, parent->space.mappings)
            ARRAY_PUSH(space->mappings, *mapping);
}

void profile_unmap_all(struct profile *profile, const struct process *process)
{
    struct sampled_process *sampled = state_of(profile, process);
    sampled->space.mappings.count = sampled->filled_round = 0;
}

void profile_map(struct profile *profile, const struct process *process, uint64_t start,
                 uint64_t size, uint64_t offset, const struct mapped_file *file)
{
    struct module *module = modules_find(&profile->code->modules, process->pid, file);
    space_map(&state_of(profile, process)->space,
              (struct mapping){start, start + size, offset, module});
}

static uint32_t special_location(struct profile *profile, Rec__Module__Kind kind)
{
    const char *name = kind == REC__MODULE__KIND__SYSTEM      ? "[system]"
                       : kind == REC__MODULE__KIND__TRUNCATED ? "[truncated]"
                                                              : "[unknown]";
    return code_locate(profile->code, modules_special(&profile->code->modules, name, kind), 0)
        .number;
}

/* `certain`: the address is known to be code, so not finding it means that we missed a mapping. */
static const struct mapping *find_mapping(struct profile *profile, struct sampled_process *sampled,
                                          pid_t pid, uint64_t address, bool certain)
{
    const struct mapping *mapping = space_find(&sampled->space, address);
    if (mapping || !certain || sampled->filled_round == profile->code->round)
        return mapping;
    sampled->filled_round = profile->code->round;
    space_fill_from_proc(&sampled->space, pid, &profile->code->modules);
    return space_find(&sampled->space, address);
}

/* Lists the locations, innermost first, and gives their number. */
static size_t unwind(struct profile *profile, struct sampled_process *sampled,
                     const struct process *process, const struct raw_sample *sample,
                     uint32_t frames[DEPTH_LIMIT])
{
    size_t depth = 0;
    if (sample->in_kernel)
        frames[depth++] = special_location(profile, REC__MODULE__KIND__SYSTEM);
    struct registers registers = sample->registers;
    code_cache_to_native(&profile->code->caches, process, sample->time, &registers);
    enum unwind_kind previous = UNWIND_SIGNAL;
    enum unwind_result result = UNWIND_STEPPED;
    while (result == UNWIND_STEPPED && depth < DEPTH_LIMIT - 1) {
        /* A return address may already belong to the next line or function. */
        uint64_t address = registers.values[REGISTER_PC] - (previous != UNWIND_SIGNAL);
        const struct mapping *mapping =
            find_mapping(profile, sampled, process->pid, address, previous != UNWIND_GUESS);
        if (!mapping) {
            result = UNWIND_FAILED;
            break;
        }
        mapping->module->leaf_samples += depth == 0;
        struct location location =
            mapping->module->kind == REC__MODULE__KIND__ANONYMOUS
                ? generated_locate(profile->code, &sampled->generated, mapping->module, address)
                : code_locate(profile->code, mapping->module,
                              address - mapping->start + mapping->offset);
        frames[depth++] = location.number;
        previous = location.rule->kind;
        result = unwind_step(location.rule, &sample->stack, &registers);
    }
    if (result != UNWIND_COMPLETE)
        frames[depth++] =
            special_location(profile, result == UNWIND_FAILED ? REC__MODULE__KIND__UNKNOWN
                                                              : REC__MODULE__KIND__TRUNCATED);
    return depth;
}

static uint32_t stack_number(struct profile *profile, const uint32_t *frames, size_t depth)
{
    if (profile->stack_numbers.count > CACHED_STACK_LIMIT)
        map_free(&profile->stack_numbers);
    uint32_t parent = 0;
    while (depth-- > 0) {
        uint64_t key = map_pair(parent, frames[depth]);
        uint32_t number = (uint32_t)map_get(&profile->stack_numbers, key);
        if (!number) {
            map_put(&profile->stack_numbers, key, number = ++profile->stack_count);
            ARRAY_PUSH(profile->parent_distances, number - parent);
            ARRAY_PUSH(profile->locations, frames[depth]);
        }
        parent = number;
    }
    return parent;
}

static uint32_t thread_id(struct profile *profile, struct sampled_process *sampled,
                          struct process *process, pid_t tid)
{
    uint32_t id = (uint32_t)map_get(&sampled->threads, tid);
    if (id)
        return id;
    if (sampled->threads.count > CACHED_THREAD_LIMIT)
        map_free(&sampled->threads);
    AUTO_TEXT struct text name = {0};
    if (process_read(&name, "/proc/%d/task/%d/comm", process->pid, tid))
        text_truncate(&name, name.length - 1);
    Rec__Thread record = REC__THREAD__INIT;
    record.id = ++profile->thread_count;
    record.process = process_id(profile->context->processes, process);
    record.tid = tid;
    record.name = (char *)text_string(&name);
    record_write(profile->context->writer, &record.base);
    map_put(&sampled->threads, tid, record.id);
    return record.id;
}

static void write_pending(struct profile *profile)
{
    code_write_locations(profile->code);
    if (profile->locations.count) {
        Rec__Stacks record = REC__STACKS__INIT;
        RECORD_LIST(record, parent_distances, profile->parent_distances);
        RECORD_LIST(record, locations, profile->locations);
        record_write(profile->context->writer, &record.base);
    }
    if (profile->stacks.count || profile->lost) {
        Rec__Samples record = REC__SAMPLES__INIT;
        record.time = profile->first_time;
        record.lost = profile->lost;
        RECORD_LIST(record, time_steps_ms, profile->time_steps);
        RECORD_LIST(record, threads, profile->threads);
        RECORD_LIST(record, stacks, profile->stacks);
        RECORD_LIST(record, weights_us, profile->weights);
        record_write(profile->context->writer, &record.base);
    }
    profile->parent_distances.count = profile->locations.count = profile->lost = 0;
    profile->time_steps.count = profile->threads.count = 0;
    profile->stacks.count = profile->weights.count = 0;
}

void profile_sample(struct profile *profile, struct process *process,
                    const struct raw_sample *sample)
{
    int64_t time = record_time(profile->context->writer, sample->time);
    uint32_t thinning = schedule_thinning(profile->context->options, time);
    if (hash_mix(time) % thinning)
        return;
    struct sampled_process *sampled = state_of(profile, process);
    uint32_t frames[DEPTH_LIMIT];
    size_t depth = unwind(profile, sampled, process, sample, frames);

    if (!profile->stacks.count) {
        profile->last_time_ms = time / MILLISECOND;
        profile->first_time = profile->last_time_ms * MILLISECOND;
    }
    int64_t weight_us = (sample->weight_ns + MICROSECOND / 2) / MICROSECOND;
    ARRAY_PUSH(profile->time_steps, (int32_t)(time / MILLISECOND - profile->last_time_ms));
    ARRAY_PUSH(profile->threads, thread_id(profile, sampled, process, sample->tid));
    ARRAY_PUSH(profile->stacks, stack_number(profile, frames, depth));
    ARRAY_PUSH(profile->weights, (uint32_t)CLAMP(weight_us * thinning, 0, UINT32_MAX));
    profile->last_time_ms = time / MILLISECOND;
    if (profile->stacks.count + profile->locations.count >= PENDING_SAMPLE_LIMIT)
        write_pending(profile);
}

void profile_lost(struct profile *profile, uint64_t count)
{
    profile->lost += count;
}

void profile_flush(struct profile *profile)
{
    write_pending(profile);
    struct map kept = {0};
    MAP_FOR_EACH(entry, &profile->processes) {
        struct sampled_process *sampled = (struct sampled_process *)entry->value;
        const struct process *process =
            process_find(profile->context->processes, (pid_t)entry->key);
        if (!process || process->serial != sampled->serial) {
            sampled_process_free(profile, sampled);
            continue;
        }
        map_put(&kept, entry->key, entry->value);
        name_generated_code(profile, sampled, false);
        ARRAY_FOR_EACH(mapping, sampled->space.mappings)
            mapping->module->in_use = true;
    }
    map_free(&profile->processes);
    profile->processes = kept;
}

void profile_finish(struct profile *profile)
{
    write_pending(profile);
    MAP_FOR_EACH(entry, &profile->processes)
        sampled_process_free(profile, (struct sampled_process *)entry->value);
    map_free(&profile->processes);
    map_free(&profile->stack_numbers);
    ARRAY_FREE(profile->parent_distances);
    ARRAY_FREE(profile->locations);
    ARRAY_FREE(profile->threads);
    ARRAY_FREE(profile->stacks);
    ARRAY_FREE(profile->weights);
    ARRAY_FREE(profile->time_steps);
    free(profile);
}
