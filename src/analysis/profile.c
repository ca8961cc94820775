/* Charges a node's CPU time, sampled or not, to functions, lines and groups. */
#include "analysis/profile.h"

#include "analysis/groups.h"
#include "base/clock.h"

#include <math.h>

/* A thread with less than this share of its process's busiest is a helper, not a worker. */
#define WORKING_THREAD_SHARE 0.02
/* With fewer samples, the ratio of cycles to time is too uncertain to apply. */
#define SAMPLES_TO_SCALE 100

/* What a stack's time is charged to. */
struct charge {
    uint32_t function;
    uint32_t line_location; /* where in the source: the leaf, or the call into MPI */
    uint32_t line, path;    /* NO_INDEX until needed */
    bool in_mpi_call;
    Rec__Module__Kind root;
};

struct folding {
    struct profile *profile;
    struct node *node;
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

static uint32_t path_through(struct folding *folding, uint32_t parent, uint32_t location_index,
                             uint32_t function)
{
    const struct node_location *location = &folding->node->locations.items[location_index];
    uint32_t path =
        profile_path_of(folding->profile, parent, folding->profile->functions.items[function].name);
    for (uint32_t i = location->frame_count; i-- > 0;) {
        const char *inlined = folding->node->frames.items[location->first_frame + i].symbol;
        if (inlined)
            path = profile_path_of(folding->profile, path,
                                   profile_demangle(folding->profile, inlined, false));
    }
    return path;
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

    for (size_t i = 0; i < node->stacks.count; i++) {
        const struct node_stack *stack = &node->stacks.items[i];
        uint32_t function = functions[node->locations.items[stack->location].function];
        struct charge outer = {.line_location = stack->location,
                               .path = NO_INDEX,
                               .root = module_at(node, stack->location)->kind};
        if (stack->parent != NO_INDEX)
            outer = charges[stack->parent];
        bool mpi_call = folding->profile->functions.items[function].is_mpi_call;
        struct charge charge =
            outer.in_mpi_call
                ? outer
                : (struct charge){function, mpi_call ? outer.line_location : stack->location,
                                  NO_INDEX, NO_INDEX,
                                  mpi_call, outer.root};
        if (with_paths)
            charge.path = path_through(folding, outer.path, stack->location, function);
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
        struct cpu_time cpu = cpu_time_of(node, i);
        double scale =
            (cpu.user + (launch->includes_system ? cpu.system : 0)) / launch->sampled_seconds;
        bool scaled = launch->method == REC__SAMPLER__METHOD__CYCLES &&
                      launch->sample_count >= SAMPLES_TO_SCALE && scale > 0;
        folding->scales[i] = scaled && launch->sampled_seconds > 0 ? fmin(scale, 4) : 1;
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

static void charge_function(struct profile *profile, uint32_t function, uint32_t actor,
                            double seconds)
{
    profile->seconds += seconds;
    breakdown_add(&profile->by_function, function, actor, seconds);
    breakdown_add(&profile->by_group, profile->functions.items[function].group, actor, seconds);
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
        charge_function(profile, charge->function, folding->actor_numbers[thread], seconds);

        const struct node_location *source = &node->locations.items[charge->line_location];
        if (source->frame_count && charge->line == NO_INDEX) {
            struct node_frame frame = node->frames.items[source->first_frame];
            frame.symbol = charge->in_mpi_call ? NULL : frame.symbol;
            charge->line = profile_line_of(profile, charge->function, &frame);
        }
        if (source->frame_count)
            breakdown_add(&profile->by_line, charge->line, folding->actor_numbers[thread], seconds);
        if (charge->path != NO_INDEX)
            profile->paths.items[charge->path].seconds += seconds;
        profile->by_class[node->locations.items[node->stacks.items[stack].location]
                              .instruction_class] += seconds;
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
    if (!(seconds > 0))
        return;
    struct profile *profile = folding->profile;
    const struct node *node = folding->node;
    const struct node_launch *launch = &node->launches.items[launch_index];
    struct node_module module = {.path = system ? "[system]" : "[not sampled]",
                                 .kind = system ? REC__MODULE__KIND__SYSTEM
                                                : REC__MODULE__KIND__UNKNOWN};
    uint32_t function =
        profile_function_of(profile, &module, &(struct node_function){.symbol = ""});
    if (with_paths) {
        uint32_t path = profile_path_of(profile, NO_INDEX, profile->functions.items[function].name);
        profile->paths.items[path].seconds += seconds;
    }

    const uint32_t *process_actors = folding->actor_numbers + node->threads.count;
    double claimed = 0, left = seconds;
    for (size_t i = 0; launch->has_ranks_inside && i < node->processes.count; i++)
        if (node->processes.items[i].launch == launch_index)
            claimed += unsampled_in(&node->processes.items[i], system, launch->includes_system);
    for (size_t i = 0; claimed > 0 && i < node->processes.count; i++) {
        if (node->processes.items[i].launch != launch_index)
            continue;
        double share = unsampled_in(&node->processes.items[i], system, launch->includes_system) *
                       fmin(seconds / claimed, 1);
        charge_function(profile, function, process_actors[i], share);
        left -= share;
    }
    charge_function(profile, function, process_actors[node->processes.count + launch_index],
                    fmax(left, 0));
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
        profile->unsampled_seconds += missing - system;
        profile->samples += (double)launch->sample_count;
        profile->methods |= launch->method > 0 && launch->method < 32 ? 1U << launch->method : 0;
    }
}

static void add_node(void *state, struct run *run, struct node *node)
{
    size_t actor_count = node->threads.count + node->processes.count + node->launches.count;
    AUTO_FREE double *scales = xcalloc(node->launches.count, sizeof *scales);
    AUTO_FREE struct actor *actors = xcalloc(actor_count, sizeof *actors);
    AUTO_FREE uint32_t *actor_numbers = xcalloc(actor_count, sizeof *actor_numbers);
    struct profile *profile = state;
    struct folding folding = {profile, node, NULL, scales, actors, actor_numbers};
    bool with_paths = run_wants_table(run, "stacks");

    find_charges(&folding, with_paths);
    total_samples(&folding);
    list_actors(&folding, actor_count);
    charge_samples(&folding);
    free(folding.charges);
    charge_remainders(&folding, with_paths);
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
    ARRAY_FREE(profile->paths);
    map_free(&profile->function_numbers);
    map_free(&profile->line_numbers);
    map_free(&profile->path_numbers);
    map_free(&profile->demangled);
    breakdown_free(&profile->by_group);
    breakdown_free(&profile->by_function);
    breakdown_free(&profile->by_line);
}

const struct topic profile_topic = {sizeof(struct profile), add_node, profile_report, free_profile};
