/* Charges a node's CPU time, sampled or not, to functions, lines and groups. */
#include "analysis/profile.h"

#include "analysis/groups.h"
#include "base/clock.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

/* A thread with less than this share of its process's busiest is a helper, not a worker. */
#define WORKING_THREAD_SHARE 0.02

/* What a stack's time is charged to. */
struct charge {
    uint32_t function;
    uint32_t line_location; /* where in the source: the leaf, or the call into MPI */
    uint32_t line, path;    /* NO_INDEX until needed */
    bool in_mpi_call;
    Rec__Module__Kind root;
    bool waits_for_gpu, passes_filter;
};

struct folding {
    struct profile *profile;
    struct node *node;
    const struct profile_filter *filter;
    struct charge *charges;  /* by stack */
    double *scales;          /* by launch */
    struct actor *actors;    /* in order of rank and process */
    uint32_t *actor_numbers; /* by thread, then by process, then by launch */
};

static const struct node_module *module_at(const struct node *node, uint32_t location)
{
    return &node->modules
                .items[node->functions.items[node->locations.items[location].function].module];
}

static const char *name_in_frame(struct profile *profile, const struct node_frame *frame,
                                 uint32_t function)
{
    return frame->symbol ? profile_demangle(profile, frame->symbol, false)
                         : profile->functions.items[function].name;
}

/* Goes through a location's function and the calls inlined into it, outermost first. */
static void enter_frames(struct folding *folding, uint32_t location_index, uint32_t function,
                         bool with_paths, struct charge *charge)
{
    struct profile *profile = folding->profile;
    const struct node_location *location = &folding->node->locations.items[location_index];
    /* Our agents' wrappers are not the job's callers. */
    if (charge->path != NO_INDEX &&
        starts_with(profile->functions.items[function].module, "libflopsight-"))
        return;
    for (uint32_t i = MAX(location->frame_count, 1); i-- > 0;) {
        struct node_frame frame = location->frame_count
                                      ? folding->node->frames.items[location->first_frame + i]
                                      : (struct node_frame){0};
        struct profile_path step = {.parent = charge->path,
                                    .name = name_in_frame(profile, &frame, function)};
        charge->passes_filter =
            charge->passes_filter || strstr(step.name, folding->filter->function);
        if (frame.file && folding->filter->lines) {
            step.file = pool_keep(&profile->strings, frame.file);
            step.line = frame.line;
        }
        if (with_paths)
            charge->path = path_tree_step(&profile->paths, step);
    }
}

static bool is_selected(const struct profile_filter *filter, int32_t rank)
{
    return !filter->ranks || (rank != NO_RANK && rank_list_has(filter->ranks, rank));
}

/* Counted work has no stacks, so it goes to the function that did it, even inside MPI. */
static void charge_work(struct folding *folding, const uint32_t *functions)
{
    struct profile *profile = folding->profile;
    const struct node *node = folding->node;
    ARRAY_FOR_EACH(place, node->work.places) {
        if (!is_selected(folding->filter, place->rank))
            continue;
        uint32_t function = functions[place->function];
        work_add(&breakdown_row(&profile->by_function, function)->work, &place->item);
        work_add(&breakdown_row(&profile->by_group, profile->functions.items[function].group)->work,
                 &place->item);
        profile->flops += place->item.flops;
        const struct node_location *source =
            place->location == NO_INDEX ? NULL : &node->locations.items[place->location];
        if (source && source->frame_count) {
            uint32_t line =
                profile_line_of(profile, function, &node->frames.items[source->first_frame]);
            work_add(&breakdown_row(&profile->by_line, line)->work, &place->item);
        }
    }
}

/* A stack's parent comes before it, so one pass does. */
static void find_charges(struct folding *folding, bool with_paths)
{
    const struct node *node = folding->node;
    struct charge *charges = folding->charges = xcalloc(node->stacks.count, sizeof *charges);
    AUTO_FREE uint32_t *functions = xcalloc(node->functions.count, sizeof *functions);
    for (size_t i = 0; i < node->functions.count; i++)
        functions[i] = profile_function_of(folding->profile,
                                           &node->modules.items[node->functions.items[i].module],
                                           &node->functions.items[i]);
    if (profile_filter_keeps_work(folding->filter))
        charge_work(folding, functions);

    for (size_t i = 0; i < node->stacks.count; i++) {
        const struct node_stack *stack = &node->stacks.items[i];
        uint32_t function = functions[node->locations.items[stack->location].function];
        const struct profile_function *own = &folding->profile->functions.items[function];
        struct charge charge = {.line_location = stack->location,
                                .path = NO_INDEX,
                                .root = module_at(node, stack->location)->kind,
                                .passes_filter = !folding->filter->function};
        if (stack->parent != NO_INDEX)
            charge = charges[stack->parent];
        if (!charge.in_mpi_call) {
            charge.function = function;
            charge.in_mpi_call = own->is_mpi_call;
            charge.line_location = own->is_mpi_call ? charge.line_location : stack->location;
        }
        charge.line = NO_INDEX;
        charge.waits_for_gpu |= own->waits_for_gpu;
        if (with_paths || !charge.passes_filter)
            enter_frames(folding, stack->location, function, with_paths, &charge);
        charges[i] = charge;
    }
}

static struct cpu_time cpu_time_of(const struct node *node, uint32_t launch_index)
{
    const struct node_launch *launch = &node->launches.items[launch_index];
    if (launch->ended)
        return (struct cpu_time){to_seconds(launch->end.user_ns),
                                 to_seconds(launch->end.system_ns)};
    if (node->launches.count == 1)
        return node->cpu_so_far;
    struct cpu_time cpu = {0};
    ARRAY_FOR_EACH(process, node->processes) {
        cpu.user += process->launch == launch_index ? fmax(process->cpu.user, 0) : 0;
        cpu.system += process->launch == launch_index ? fmax(process->cpu.system, 0) : 0;
    }
    return cpu;
}

/* Samples of cycles become seconds at the clock rate that the launch really ran at. */
static void total_samples(struct folding *folding)
{
    struct node *node = folding->node;
    for (uint32_t i = 0; i < node->launches.count; i++) {
        struct node_launch *launch = &node->launches.items[i];
        folding->scales[i] = node_launch_scale(launch);
        launch->sampled_seconds *= folding->scales[i];
    }
    MAP_FOR_EACH(entry, &node->weights) {
        struct node_thread *thread = &node->threads.items[entry->key >> 32];
        struct node_process *process = &node->processes.items[thread->process];
        double seconds = (double)entry->value * 1e-6 * folding->scales[process->launch];
        thread->sampled_seconds += seconds;
        process->sampled_seconds += seconds;
    }
}

static int compare_actors(const void *left, const void *right, void *context)
{
    const struct actor *actors = context;
    const struct actor *a = &actors[*(const uint32_t *)left],
                       *b = &actors[*(const uint32_t *)right];
    return COMPARE(a->rank, b->rank) ?: COMPARE(a->process, b->process) ?: COMPARE(a->tid, b->tid);
}

static void list_actors(struct folding *folding, size_t count)
{
    const struct node *node = folding->node;
    AUTO_FREE double *busiest = xcalloc(node->processes.count, sizeof *busiest);
    AUTO_FREE uint32_t *working = xcalloc(node->processes.count, sizeof *working);
    ARRAY_FOR_EACH(thread, node->threads)
        busiest[thread->process] = fmax(busiest[thread->process], thread->sampled_seconds);
    ARRAY_FOR_EACH(thread, node->threads)
        working[thread->process] +=
            thread->sampled_seconds >= busiest[thread->process] * WORKING_THREAD_SHARE;

    AUTO_FREE struct actor *listed = xcalloc(count, sizeof *listed);
    uint32_t next = 0, process_number = 0;
    ARRAY_FOR_EACH(thread, node->threads) {
        bool works = thread->sampled_seconds >= busiest[thread->process] * WORKING_THREAD_SHARE;
        listed[next++] =
            (struct actor){node_process_rank(node, &node->processes.items[thread->process]),
                           thread->process, thread->tid, works ? working[thread->process] : 0};
    }
    ARRAY_FOR_EACH(process, node->processes)
        listed[next++] =
            (struct actor){.rank = node_process_rank(node, process), .process = process_number++};
    ARRAY_FOR_EACH(launch, node->launches)
        listed[next++] =
            (struct actor){.rank = node_launch_rank(launch), .process = process_number++};

    AUTO_FREE uint32_t *order = xcalloc(count, sizeof *order);
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare_actors, listed);
    for (uint32_t i = 0; i < count; i++) {
        folding->actors[i] = listed[order[i]];
        folding->actor_numbers[order[i]] = i;
    }
}

static void charge_function(struct folding *folding, uint32_t index, uint32_t actor, double seconds,
                            bool waits_for_gpu)
{
    struct profile *profile = folding->profile;
    const struct profile_function *function = &profile->functions.items[index];
    if (!is_selected(folding->filter, folding->actors[actor].rank))
        return;
    profile->seconds += seconds;
    profile->system_seconds +=
        equals(profile->group_names.strings.items[function->group], GROUP_SYSTEM) ? seconds : 0;
    breakdown_add(&profile->by_function, index, actor, seconds);
    breakdown_add(&profile->by_group, function->group, actor, seconds);
    breakdown_add(&profile->by_activity, waits_for_gpu ? ACTIVITY_GPU : function->activity, actor,
                  seconds);
}

static void charge_instruction(struct profile *profile, uint32_t function, instruction_class class,
                               double seconds)
{
    struct profile_function *charged = &profile->functions.items[function];
    profile->by_class[class] += seconds;
    if (class_kind(class) == INSTRUCTION_FLOAT)
        *(class_width(class) == WIDTH_SCALAR ? &charged->scalar_seconds
                                             : &charged->vector_seconds) += seconds;
}

static void charge_samples(struct folding *folding)
{
    struct profile *profile = folding->profile;
    const struct node *node = folding->node;
    MAP_FOR_EACH(entry, &node->weights) {
        uint32_t thread = (uint32_t)(entry->key >> 32), stack = (uint32_t)entry->key;
        uint32_t launch = node->processes.items[node->threads.items[thread].process].launch;
        double seconds = (double)entry->value * 1e-6 * folding->scales[launch];
        struct charge *charge = &folding->charges[stack];
        if (!charge->passes_filter ||
            !is_selected(folding->filter, folding->actors[folding->actor_numbers[thread]].rank))
            continue;
        charge_function(folding, charge->function, folding->actor_numbers[thread], seconds,
                        charge->waits_for_gpu);

        const struct node_location *source = &node->locations.items[charge->line_location];
        if (source->frame_count && charge->line == NO_INDEX) {
            struct node_frame frame = node->frames.items[source->first_frame];
            frame.symbol = charge->in_mpi_call ? NULL : frame.symbol;
            charge->line = profile_line_of(profile, charge->function, &frame);
        }
        if (source->frame_count)
            breakdown_add(&profile->by_line, charge->line, folding->actor_numbers[thread], seconds);
        if (charge->path != NO_INDEX)
            profile->paths.nodes.items[charge->path].seconds += seconds;
        charge_instruction(
            profile, charge->function,
            node->locations.items[node->stacks.items[stack].location].instruction_class, seconds);
        profile->sampled_seconds += seconds;
        profile->truncated_seconds += charge->root == REC__MODULE__KIND__TRUNCATED ? seconds : 0;
        profile->unwind_failed_seconds += charge->root == REC__MODULE__KIND__UNKNOWN ? seconds : 0;
    }
}

/* By /proc's account. NaN counts as nothing. */
static double unsampled_in(const struct node_process *process, bool system, bool system_was_sampled)
{
    double seen = process->cpu.user + (system_was_sampled ? process->cpu.system : 0);
    return fmax(system ? process->cpu.system : seen - process->sampled_seconds, 0);
}

/* The amount is the launch's. Where it holds several ranks, /proc says whose it is. */
static void charge_remainder(struct folding *folding, uint32_t launch_index, bool system,
                             double seconds, bool with_paths)
{
    /* It has no time and no stack to be filtered by. */
    if (!(seconds > 0) || folding->filter->function || folding->filter->from > 0 ||
        folding->filter->to > 0)
        return;
    struct profile *profile = folding->profile;
    const struct node *node = folding->node;
    const struct node_launch *launch = &node->launches.items[launch_index];
    struct node_module module = {.path = system ? "[system]" : "[not sampled]",
                                 .kind = system ? REC__MODULE__KIND__SYSTEM
                                                : REC__MODULE__KIND__UNKNOWN};
    uint32_t function =
        profile_function_of(profile, &module, &(struct node_function){.symbol = ""});
    const uint32_t *process_actors = folding->actor_numbers + node->threads.count;
    double claimed = 0, left = seconds, before = profile->seconds;
    for (size_t i = 0; launch->has_ranks_inside && i < node->processes.count; i++)
        if (node->processes.items[i].launch == launch_index)
            claimed += unsampled_in(&node->processes.items[i], system, launch->includes_system);
    for (size_t i = 0; claimed > 0 && i < node->processes.count; i++) {
        if (node->processes.items[i].launch != launch_index)
            continue;
        double share = unsampled_in(&node->processes.items[i], system, launch->includes_system) *
                       fmin(seconds / claimed, 1);
        charge_function(folding, function, process_actors[i], share, false);
        left -= share;
    }
    charge_function(folding, function, process_actors[node->processes.count + launch_index],
                    fmax(left, 0), false);
    profile->unsampled_seconds += system ? 0 : profile->seconds - before;
    if (with_paths) {
        uint32_t path =
            path_tree_step(&profile->paths,
                           (struct profile_path){.parent = NO_INDEX,
                                                 .name = profile->functions.items[function].name});
        profile->paths.nodes.items[path].seconds += profile->seconds - before;
    }
}

static void charge_remainders(struct folding *folding, bool with_paths)
{
    struct profile *profile = folding->profile;
    for (uint32_t i = 0; i < folding->node->launches.count; i++) {
        const struct node_launch *launch = &folding->node->launches.items[i];
        struct cpu_time cpu = cpu_time_of(folding->node, i);
        /* The kernel's sum is exact, but its split into user and system goes by ticks. */
        double missing = fmax(cpu.user + cpu.system - launch->sampled_seconds, 0);
        double system = launch->includes_system ? 0 : fmin(missing, fmax(cpu.system, 0));
        charge_remainder(folding, i, true, system, with_paths);
        charge_remainder(folding, i, false, missing - system, with_paths);

        profile->samples += (double)launch->sample_count;
        profile->methods |= launch->method > 0 && launch->method < 32 ? 1U << launch->method : 0;
    }
}

/* A rank's workers are the working threads of its widest process. */
static void count_workers(struct folding *folding, size_t actor_count)
{
    bool has_ranks = actor_count && folding->actors[actor_count - 1].rank != NO_RANK;
    for (size_t first = 0, end = 0; first < actor_count; first = end) {
        int32_t rank = folding->actors[first].rank;
        uint32_t most = 1;
        for (; end < actor_count && folding->actors[end].rank == rank; end++)
            most = MAX(most, folding->actors[end].working_threads);
        if ((rank != NO_RANK || !has_ranks) && is_selected(folding->filter, rank)) {
            folding->profile->workers += most;
            folding->profile->selected_ranks += rank != NO_RANK;
        }
    }
}

static void add_node(void *state, struct run *run, struct node *node)
{
    size_t actor_count = node->threads.count + node->processes.count + node->launches.count;
    AUTO_FREE double *scales = xcalloc(node->launches.count, sizeof *scales);
    AUTO_FREE struct actor *actors = xcalloc(actor_count, sizeof *actors);
    AUTO_FREE uint32_t *actor_numbers = xcalloc(actor_count, sizeof *actor_numbers);
    struct profile *profile = state;
    struct folding folding = {profile, node,   &run->request->filter, NULL,
                              scales,  actors, actor_numbers};
    bool with_paths = profile_wants_paths(run);

    find_charges(&folding, with_paths);
    total_samples(&folding);
    list_actors(&folding, actor_count);
    charge_samples(&folding);
    free(folding.charges);
    charge_remainders(&folding, with_paths);
    count_workers(&folding, actor_count);
    profile_add_actor_rows(profile, run, node, actors, actor_count);
    breakdown_end_node(&profile->by_activity, actors);
    breakdown_end_node(&profile->by_group, actors);
    breakdown_end_node(&profile->by_function, actors);
    breakdown_end_node(&profile->by_line, actors);
    profile->lost_samples += (double)node->lost_samples;
}

static void free_profile(void *state)
{
    struct profile *profile = state;
    pool_free(&profile->strings);
    pool_free(&profile->group_names);
    ARRAY_FREE(profile->functions);
    ARRAY_FREE(profile->lines);
    path_tree_free(&profile->paths);
    table_free(profile->by_actor);
    map_free(&profile->function_numbers);
    map_free(&profile->line_numbers);
    breakdown_free(&profile->by_activity);
    map_free(&profile->demangled);
    breakdown_free(&profile->by_group);
    breakdown_free(&profile->by_function);
    breakdown_free(&profile->by_line);
}

const struct topic profile_topic = {sizeof(struct profile), add_node, profile_report, free_profile};
