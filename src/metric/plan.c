#include "metric/plan.h"

#include "metric/program.h"
#include "metric/schedule.h"

#include <string.h>

/* For PMUs that the catalog does not know. Nearly all have at least this many. */
#define USUAL_COUNTERS 4
/* The catalog's name for the limit on all the counters of a GPU's pass. */
#define PASS_LIMIT_NAME "pass"

struct need {
    const struct metric *metric;
    struct node_list counters;
    bool together;
};

struct planner {
    struct program program;
    struct plan *plan;
    ARRAY(struct need) needs;
};

/* Schedules one PMU, or with no PMU all the blocks of a GPU. An item's number is its counter's. */
struct domain {
    struct planner *planner;
    const char *pmu;
    struct schedule schedule;
    struct pool blocks, modes;
    struct map leaders; /* from a counter to its leader, plus one */
    int anchor;         /* a counter, or -1 */
};

static const struct counter *counter_at(const struct planner *planner, uint32_t number)
{
    return &planner->program.resolver.counters.items[number];
}

static bool is_of_gpu(const struct counter *counter)
{
    return counter->definition && counter->definition->block;
}

static bool in_domain(const struct domain *domain, uint32_t number)
{
    const struct counter *counter = counter_at(domain->planner, number);
    return domain->pmu ? same_name(counter->pmu, domain->pmu) : is_of_gpu(counter);
}

#define NOTE(plan, ...)                                                                            \
    do {                                                                                           \
        AUTO_FREE char *note_ = xasprintf(__VA_ARGS__);                                            \
        pool_add(&(plan)->notes, note_);                                                           \
    } while (0)

static bool is_on(struct engine *engine, const char *constant, bool if_unknown)
{
    double value;
    return hardware_get_constant(engine->hardware, constant, &value) ? value != 0 : if_unknown;
}

/* A limit holds for the block of its name and for its numbered instances. The newest wins. */
static int counters_of(struct engine *engine, const char *block, int if_unknown)
{
    bool core = hardware_pmu_is_core(engine->hardware, block);
    for (size_t i = engine->blocks.count; i-- > 0;) {
        const struct block_limit *limit = &engine->blocks.items[i];
        const char *instance = starts_with(block, limit->name) ? block + strlen(limit->name) : "x";
        if (!instance[strspn(instance, "0123456789")] || pmu_name_matches(limit->name, block) ||
            (core && equals(limit->name, "cpu")))
            return limit->counters != limit->counters_with_smt && is_on(engine, "smt_on", true)
                       ? limit->counters_with_smt
                       : limit->counters;
    }
    return if_unknown;
}

static bool rule_applies(const struct counter_rule *rule, const struct counter *counter)
{
    if (rule->pmu && !same_name(rule->pmu, counter->pmu))
        return false;
    if (rule->generic || counter->generic)
        return same_name(rule->generic, counter->generic);
    uint64_t code = counter->code.config[0] & rule->mask;
    return code >= rule->first && code <= rule->last;
}

/* The counter of an event on the domain's kind of core, or -1. */
static int find_counter(struct domain *domain, const char *name)
{
    struct program *program = &domain->planner->program;
    const struct node *node =
        program_node(program, program_compile_event(program, name, domain->pmu));
    return node->operation == OP_COUNTER ? (int)node->value.integer : -1;
}

static struct schedule_item describe_item(struct domain *domain, uint32_t number)
{
    struct engine *engine = domain->planner->program.resolver.engine;
    struct counter counter = *counter_at(domain->planner, number);
    const struct event_definition *event = counter.definition;
    struct schedule_item item = {.counters = ANY_COUNTER, .fixed = -1};
    if (!in_domain(domain, number))
        return item;
    const char *block = domain->pmu ? domain->pmu : event->block;
    item.block = pool_add(&domain->blocks, block);
    if (item.block == domain->schedule.block_counters.count)
        ARRAY_PUSH(domain->schedule.block_counters, counters_of(engine, block, USUAL_COUNTERS));
    if (event) {
        item.counters = event->counters ? event->counters : ANY_COUNTER;
        item.alone = event->alone;
        item.mode = event->mode ? pool_add(&domain->modes, event->mode) + 1 : 0;
    }
    ARRAY_FOR_EACH(rule, engine->rules) {
        if (!hardware_pmu_is_core(engine->hardware, domain->pmu) || !rule_applies(rule, &counter))
            continue;
        item.counters = rule->restricts ? rule->counters : item.counters;
        item.fixed = rule->fixed >= 0 ? rule->fixed : item.fixed;
        item.paired |= rule->paired;
        if (rule->leader)
            map_put(&domain->leaders, number, find_counter(domain, rule->leader) + 1);
    }
    return item;
}

/* Events that the kernel ties to a leader bring it along. The anchor needs no place in a group. */
static void include(const struct domain *domain, struct node_list *bundle, uint32_t counter)
{
    uint32_t leader = (uint32_t)map_get(&domain->leaders, counter);
    if (leader)
        node_list_include(bundle, leader - 1);
    if ((int)counter != domain->anchor && in_domain(domain, counter))
        node_list_include(bundle, counter);
}

static void add_need(struct domain *domain, const struct need *need)
{
    struct plan *plan = domain->planner->plan;
    struct node_list bundle = {0};
    ARRAY_FOR_EACH(counter, need->counters)
        include(domain, &bundle, *counter);
    bool whole = need->together && bundle.count && schedule_fits(&domain->schedule, &bundle);
    if (whole)
        schedule_add_bundle(&domain->schedule, &bundle);
    else if (need->together && bundle.count > 1)
        NOTE(plan, "%s needs more counters than one group has, so its inputs take turns",
             need->metric->full_name);
    for (size_t i = 0; !whole && i < need->counters.count; i++) {
        bundle.count = 0;
        include(domain, &bundle, need->counters.items[i]);
        if (bundle.count && schedule_fits(&domain->schedule, &bundle))
            schedule_add_bundle(&domain->schedule, &bundle);
        else if (bundle.count)
            NOTE(plan, "%s is left out: no counter that could take it is free",
                 counter_at(domain->planner, need->counters.items[i])->name);
    }
    ARRAY_FREE(bundle);
}

static void add_slot(struct domain *domain, uint32_t number, int anchor_slot)
{
    struct plan *plan = domain->planner->plan;
    const struct counter *counter = counter_at(domain->planner, number);
    ARRAY_PUSH(plan->slots, {pool_keep(&plan->strings, counter->name),
                             domain->pmu ? pool_keep(&plan->strings, domain->pmu) : NULL,
                             plan->group_count, counter->code, anchor_slot});
}

static void add_groups(struct domain *domain)
{
    struct plan *plan = domain->planner->plan;
    int anchor_slot = domain->anchor >= 0 ? (int)plan->slots.count : -1;
    if (domain->anchor >= 0) {
        add_slot(domain, domain->anchor, anchor_slot);
        plan->group_count++;
    }
    ARRAY_FOR_EACH(group, domain->schedule.groups) {
        uint32_t leader = group->items[0];
        ARRAY_FOR_EACH(counter, *group)
            if (map_get(&domain->leaders, *counter))
                leader = (uint32_t)map_get(&domain->leaders, *counter) - 1;
        add_slot(domain, leader, anchor_slot);
        ARRAY_FOR_EACH(counter, *group)
            if (*counter != leader)
                add_slot(domain, *counter, anchor_slot);
        plan->group_count++;
    }
    plan->turns = MAX(plan->turns, (uint32_t)domain->schedule.groups.count);
}

static void plan_domain(struct planner *planner, const char *pmu)
{
    struct engine *engine = planner->program.resolver.engine;
    struct domain domain = {planner, pmu, .anchor = -1};
    struct schedule *schedule = &domain.schedule;
    bool core = hardware_pmu_is_core(engine->hardware, pmu);
    if (core && hardware_is_hybrid(engine->hardware))
        domain.anchor = find_counter(&domain, "instructions");
    int watchdog =
        core && is_on(engine, "nmi_watchdog", false) ? find_counter(&domain, "cycles") : -1;
    /* Looking for a leader can add a counter. */
    for (uint32_t number = 0; number < planner->program.resolver.counters.count; number++)
        ARRAY_PUSH(schedule->items, describe_item(&domain, number));
    if (domain.anchor >= 0)
        ARRAY_PUSH(schedule->residents, domain.anchor);
    if (watchdog >= 0)
        ARRAY_PUSH(schedule->residents, watchdog);
    schedule->group_limit = pmu ? 0 : counters_of(engine, PASS_LIMIT_NAME, 0);
    ARRAY_FOR_EACH(need, planner->needs)
        add_need(&domain, need);
    schedule_solve(schedule);
    if (watchdog >= 0 && schedule->groups.count > 1)
        NOTE(planner->plan, "the NMI watchdog holds a counter; to free it, set the sysctl "
                            "kernel.nmi_watchdog to 0");
    add_groups(&domain);
    schedule_free(schedule);
    pool_free(&domain.blocks);
    pool_free(&domain.modes);
    map_free(&domain.leaders);
}

static void collect_need(struct planner *planner, const struct metric *metric, uint32_t root,
                         bool together)
{
    struct need *need = ARRAY_PUSH(planner->needs, {metric, .together = together});
    program_list_counters(&planner->program, root, &need->counters);
}

struct plan *plan_new(struct engine *engine, const struct selection *metrics)
{
    struct plan *plan = NEW(struct plan);
    struct planner planner = {{.resolver.engine = engine}, .plan = plan};
    struct program *program = &planner.program;
    ARRAY_FOR_EACH(metric, *metrics) {
        uint32_t root = program_compile(program, *metric);
        if (node_has_no_value(program_node(program, root))) {
            NOTE(plan, "%s is left out: %s", (*metric)->full_name,
                 program_node(program, root)->reason);
            continue;
        }
        collect_need(&planner, *metric, root, program_wants_group(program, *metric));
        collect_need(&planner, *metric, program_compile_threshold(program, *metric), false);
    }
    /* The empty name stands for the GPU. */
    struct pool domains = {0};
    ARRAY_FOR_EACH(need, planner.needs) {
        ARRAY_FOR_EACH(number, need->counters) {
            const struct counter *counter = counter_at(&planner, *number);
            if (counter->pmu || is_of_gpu(counter))
                pool_add(&domains, counter->pmu ? counter->pmu : "");
        }
    }
    ARRAY_FOR_EACH(domain, domains.strings)
        plan_domain(&planner, **domain ? *domain : NULL);

    static const char *const times[TIME_COLUMNS] = {"duration_time", "user_time", "system_time"};
    ARRAY_FOR_EACH(slot, plan->slots)
        ARRAY_PUSH(plan->columns, {slot->counter, slot->group, NULL});
    for (size_t i = 0; i < TIME_COLUMNS; i++)
        ARRAY_PUSH(plan->columns, {times[i], plan->group_count, NULL});
    pool_free(&domains);
    ARRAY_FOR_EACH(need, planner.needs)
        ARRAY_FREE(need->counters);
    ARRAY_FREE(planner.needs);
    program_free(program);
    return plan;
}

void plan_free(struct plan *plan)
{
    if (!plan)
        return;
    ARRAY_FREE(plan->slots);
    ARRAY_FREE(plan->columns);
    pool_free(&plan->notes);
    pool_free(&plan->strings);
    free(plan);
}

void plan_describe(const struct plan *plan, struct text *text)
{
    for (size_t i = 0; i < plan->slots.count; i++) {
        const struct slot *slot = &plan->slots.items[i];
        if (i && slot[-1].group == slot->group)
            text_append(text, ", ");
        else if (slot->pmu)
            text_printf(text, "group %u (%s%s): ", slot->group + 1, slot->pmu,
                        slot->anchor == (int)i ? ", pinned" : "");
        else
            text_printf(text, "pass %u: ", slot->group + 1);
        bool last = i + 1 == plan->slots.count || slot[1].group != slot->group;
        text_printf(text, "%s%s", slot->counter, last ? "\n" : "");
    }
    if (plan->turns > 1)
        text_printf(text, "%u groups take turns, so their counts are estimates\n", plan->turns);
    ARRAY_FOR_EACH(note, plan->notes.strings)
        text_printf(text, "%s\n", *note);
}
