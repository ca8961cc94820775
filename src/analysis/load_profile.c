/* The records of the stack sampler. */
#include "analysis/loader.h"

#include "base/clock.h"

#include <string.h>

#define OFFSET(loader, kind, number)                                                               \
    loader_offset(loader, (loader)->first_##kind, (loader)->node->kind##s.count, number)

static void load_module(struct loader *loader, const Rec__Module *record)
{
    struct node_module module = {.path = pool_keep(&loader->node->strings, record->path),
                                 .kind = record->kind,
                                 .fortran = record->fortran,
                                 .size = record->size,
                                 .modified_ns = record->modified_ns};
    module.build_id_size = MIN(record->build_id.len, sizeof module.build_id);
    if (module.build_id_size)
        memcpy(module.build_id, record->build_id.data, module.build_id_size);
    ARRAY_PUSH(loader->node->modules, module);
}

static void load_function(struct loader *loader, const Rec__Function *record)
{
    uint32_t module = OFFSET(loader, module, record->module);
    if (!loader->invalid)
        ARRAY_PUSH(loader->node->functions,
                   {module, record->address, pool_keep(&loader->node->strings, record->symbol)});
}

static void load_locations(struct loader *loader, const Rec__Locations *record)
{
    size_t count = record->n_functions;
    loader->invalid |= record->n_offsets != count || record->n_instruction_classes != count;
    for (size_t i = 0; i < count && !loader->invalid; i++) {
        uint32_t function = OFFSET(loader, function, record->functions[i]);
        if (!loader->invalid)
            ARRAY_PUSH(loader->node->locations,
                       {.function = function,
                        .instruction_class = (uint8_t)record->instruction_classes[i],
                        .offset = record->offsets[i]});
    }
}

static void load_names(struct loader *loader, const Rec__Names *record)
{
    loader->invalid |= record->n_functions != record->n_locations;
    for (size_t i = 0; i < record->n_locations && !loader->invalid; i++) {
        uint32_t location = OFFSET(loader, location, record->locations[i]),
                 function = OFFSET(loader, function, record->functions[i]);
        if (!loader->invalid)
            loader->node->locations.items[location].function = function;
    }
}

static void load_stacks(struct loader *loader, const Rec__Stacks *record)
{
    struct node *node = loader->node;
    loader->invalid |= record->n_parent_distances != record->n_locations;
    for (size_t i = 0; i < record->n_locations && !loader->invalid; i++) {
        uint32_t parent =
            (uint32_t)(node->stacks.count - loader->first_stack) + 1 - record->parent_distances[i];
        struct node_stack stack = {parent ? OFFSET(loader, stack, parent) : NO_INDEX,
                                   OFFSET(loader, location, record->locations[i])};
        if (!loader->invalid)
            ARRAY_PUSH(node->stacks, stack);
    }
}

static void load_samples(struct loader *loader, const Rec__Samples *record)
{
    struct node *node = loader->node;
    size_t count = record->n_stacks;
    loader->invalid |= record->n_threads != count || record->n_weights_us != count;
    node->lost_samples += record->lost;
    const struct profile_filter *filter = &loader->run->request->filter;
    double time = loader->time_offset + to_seconds(record->time);
    for (size_t i = 0; i < count && !loader->invalid; i++) {
        uint32_t thread = loader_translate(loader, &loader->threads, record->threads[i]);
        uint32_t stack = OFFSET(loader, stack, record->stacks[i]);
        if (loader->invalid)
            return;
        struct node_process *process = &node->processes.items[node->threads.items[thread].process];
        struct node_launch *launch = &node->launches.items[process->launch];
        launch->sampled_seconds += to_seconds(record->weights_us[i] * MICROSECOND);
        launch->sample_count++;
        time += i < record->n_time_steps_ms ? record->time_steps_ms[i] * 1e-3 : 0;
        if ((filter->from <= 0 || time >= filter->from) && (filter->to <= 0 || time < filter->to))
            map_add(&node->weights, map_pair(thread, stack), record->weights_us[i]);
    }
}

static const char *string_numbered(struct loader *loader, uint32_t number)
{
    uint32_t index = loader_offset(loader, 0, loader->strings.count, number);
    return index == NO_INDEX ? "" : loader->strings.items[index];
}

static void load_source_lines(struct loader *loader, const Rec__SourceLines *record)
{
    struct node *node = loader->node;
    for (size_t i = 0; i < record->n_strings; i++)
        ARRAY_PUSH(loader->strings, pool_keep(&node->strings, record->strings[i]));
    size_t count = record->n_lines, first = node->frames.count, used = 0;
    loader->invalid |= record->n_symbols != count || record->n_files != count ||
                       record->n_depths != record->n_locations;
    for (size_t i = 0; i < count && !loader->invalid; i++)
        ARRAY_PUSH(node->frames,
                   {record->symbols[i] ? string_numbered(loader, record->symbols[i]) : NULL,
                    string_numbered(loader, record->files[i]), record->lines[i]});
    for (size_t i = 0; i < record->n_locations && !loader->invalid; used += record->depths[i++]) {
        uint32_t location = OFFSET(loader, location, record->locations[i]);
        loader->invalid |= used + record->depths[i] > count;
        if (loader->invalid)
            return;
        node->locations.items[location].first_frame = (uint32_t)(first + used);
        node->locations.items[location].frame_count = record->depths[i];
    }
}

void load_profile_record(struct loader *loader, const Rec__Record *record)
{
    switch (record->kind_case) {
    case REC__RECORD__KIND_MODULE:
        load_module(loader, record->module);
        break;
    case REC__RECORD__KIND_FUNCTION:
        load_function(loader, record->function);
        break;
    case REC__RECORD__KIND_LOCATIONS:
        load_locations(loader, record->locations);
        break;
    case REC__RECORD__KIND_NAMES:
        load_names(loader, record->names);
        break;
    case REC__RECORD__KIND_STACKS:
        load_stacks(loader, record->stacks);
        break;
    case REC__RECORD__KIND_SAMPLES:
        load_samples(loader, record->samples);
        break;
    case REC__RECORD__KIND_SOURCE_LINES:
        load_source_lines(loader, record->source_lines);
        break;
    default:
        break;
    }
}
