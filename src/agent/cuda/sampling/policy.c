#include "agent/cuda/sampling/policy.h"

#include "base/clock.h"

#include <math.h>
#include <string.h>

#define PASS_CHANGE_COST (200 * MILLISECOND)
/* First samples may cost this much, and one part in so many of the time. */
#define FIRST_ALLOWANCE (4 * SECOND)
#define FIRST_DIVISOR 50
/* Later ones may cost one part in this many. */
#define AGAIN_DIVISOR 500
#define EXACT_AGAIN_DIVISOR 10

#define SPARE_SAMPLES 3
#define VARYING_SAMPLES 32
#define AGREEMENT 1e-4
#define LONGEST_LULL SECOND
/* A change of pass is for this share of the GPU's time, or for a shape that keeps coming. */
#define SHARE_WORTH_A_CHANGE 0.005
#define LAUNCHES_WORTH_A_CHANGE 16
#define SHARE_WORTH_REPEATING 0.01
/* Some kernels with no matrix work keep the tensor units busy for a few cycles. */
#define FAINT_SHARE 2e-4
#define IDLE_PASS_DELAY 16
#define DUE_WHEN_NEVER_TAKEN 16
#define UNTIMED_NS (50 * MICROSECOND)

/* A warm-up launch often has nothing to wait for, so one proves too little. */
#define FINISHES_BEFORE_TRUST 2
/* A kernel that waits for another must leave it room, so a large one is more likely just slow. */
#define LARGE_LAUNCH_THREADS 32768
#define PATIENCE_WHEN_SMALL (100 * MILLISECOND)
#define PATIENCE_WHEN_LARGE (2 * SECOND)

void policy_start(struct policy *policy, const struct gpu_plan *plan, bool exact, int64_t now)
{
    *policy = (struct policy){.plan = *plan, .pass = NO_PASS, .exact = exact, .started = now};
    policy->phase = policy->lull = 1;
    for (uint32_t i = 0; i < MIN(plan->counter_count, GPU_COUNTER_LIMIT); i++) {
        const struct gpu_counter *counter = &plan->counters[i];
        struct pass *pass = &policy->passes[counter->pass % GPU_PASS_LIMIT];
        if (pass->counter_count++ == 0) {
            pass->first_counter = i;
            pass->for_graphs = true;
            policy->pass_count++;
        }
        pass->gates |= counter->gate == GPU_NO_GATE ? 0 : UINT64_C(1) << counter->gate;
        policy->gates |= pass->gates;
        pass->blocks |= strstr(counter->name, "__sass_") != NULL;
        pass->for_graphs &= counter->stands_in;
    }
}

/* One that overstayed gets a second chance if it ran on long after we had let go. */
static bool may_hold(const struct function *function)
{
    return !function->communicates &&
           (!function->overstays ||
            (function->overstays == 1 && function->longest_ns > function->overstayed_ns * 3 / 2));
}

static bool may_block(const struct family *family)
{
    return family->last_finished_alone && family->function->finished_alone >= FINISHES_BEFORE_TRUST;
}

static bool applies(const struct pass *pass, const struct function *function)
{
    return !pass->unusable && (function->is_graph ? !pass->blocks : !pass->for_graphs) &&
           (!pass->gates || (pass->gates & function->counters_seen));
}

/* Whether other samples already tell well enough what this shape would give. */
static bool can_be_inferred(const struct policy *policy, const struct shape *shape, int index)
{
    const struct family *family = shape->family;
    const struct function *function = family->function;
    if (function->is_graph)
        return false;
    if (function->passes_learnt >> index & 1) {
        bool idle = policy->passes[index].gates && !(function->passes_with_work >> index & 1);
        return idle || (index == 0 && !(function->passes_with_work & 1)) ||
               (family->passes[index].confirmed && !family->differs);
    }
    if (policy->passes[index].gates && function->gate_total < FAINT_SHARE * policy->gate_total)
        return true;
    /* A kernel rarely uses two tensor formats, so once one is found the others can wait. */
    for (int other = 0; other < policy->pass_count; other++)
        if ((policy->passes[other].gates & policy->passes[index].gates) &&
            (function->passes_with_work >> other & 1))
            return true;
    return false;
}

static enum need need_of(const struct policy *policy, const struct shape *shape, int index)
{
    const struct shape_pass *progress = &shape->passes[index];
    if (!applies(&policy->passes[index], shape->family->function))
        return NEED_NONE;
    if (!progress->taken)
        return can_be_inferred(policy, shape, index) ? NEED_SPARE : NEED_FIRST;
    if (progress->learnt && progress->work == 0 && policy->passes[index].gates)
        return NEED_NONE;
    if (shape->varies && progress->work > 0 && progress->taken < VARYING_SAMPLES)
        return NEED_FIRST;
    bool due = shape->launches >= progress->due;
    if (progress->taken < SPARE_SAMPLES || policy->exact || (due && shape->varies))
        return NEED_SPARE;
    return due ? NEED_AGAIN : NEED_NONE;
}

static int first_needed_pass(const struct policy *policy, const struct shape *shape)
{
    for (int index = 0; index < policy->pass_count; index++)
        if (need_of(policy, shape, index) == NEED_FIRST)
            return index;
    return NO_PASS;
}

static int most_overdue_pass(const struct policy *policy, const struct shape *shape)
{
    int chosen = NO_PASS;
    uint64_t earliest = shape->launches + 1;
    for (int index = 0; index < policy->pass_count; index++) {
        const struct shape_pass *progress = &shape->passes[index];
        /* Under --exact=gpu a pass stays on for long, so it must be one that counts the work. */
        uint64_t delay = progress->work > 0 ? 1 : policy->exact ? shape->launches : IDLE_PASS_DELAY;
        uint64_t due = (progress->taken ? progress->due : DUE_WHEN_NEVER_TAKEN) * delay;
        if (due < earliest && index != policy->pass && need_of(policy, shape, index) != NEED_NONE) {
            earliest = due;
            chosen = index;
        }
    }
    return chosen;
}

static double weight_of(const struct shape *shape)
{
    return shape->timed.ns ? (double)shape->timed.ns / (double)shape->timed.timed
                           : (double)(shape->held_ns ?: UNTIMED_NS);
}

static bool is_measurable(const struct shape *shape)
{
    return !shape->mixed && may_hold(shape->family->function);
}

void policy_count(struct policy *policy, struct shape *shape)
{
    shape->launches++;
    struct function *function = shape->family->function;
    function->gate_total += function->gate_count;
    policy->gate_total += function->gate_count;
    policy->weight += weight_of(shape);
    policy->families_in_phase += shape->family->phase != policy->phase;
    shape->family->phase = policy->phase;
    int wanted = is_measurable(shape) ? first_needed_pass(policy, shape) : NO_PASS;
    if (wanted == NO_PASS)
        return;
    policy->unmet[wanted] += weight_of(shape);
    shape->family->passed_over =
        shape->family->lull == policy->lull ? shape->family->passed_over + 1 : 1;
    shape->family->lull = policy->lull;
}

static int64_t first_balance(const struct policy *policy, int64_t now)
{
    return policy->exact
               ? NEVER
               : FIRST_ALLOWANCE + (now - policy->started) / FIRST_DIVISOR - policy->first_cost;
}

static int64_t again_balance(const struct policy *policy, int64_t now)
{
    return (now - policy->started) / (policy->exact ? EXACT_AGAIN_DIVISOR : AGAIN_DIVISOR) -
           policy->again_cost;
}

static bool is_costly(const struct policy *policy, const struct shape *shape)
{
    return weight_of(shape) * (double)shape->launches >= policy->weight * SHARE_WORTH_REPEATING;
}

/* Tensor work is most of the FLOPs wherever there is any, so its first samples may overdraw. */
static int64_t overdraft_for(const struct policy *policy, int index)
{
    return index == 0 || policy->passes[index].gates ? FIRST_ALLOWANCE / 2 : 0;
}

/* What is left of a budget goes to the costliest shapes. */
static bool can_afford(const struct policy *policy, const struct shape *shape, enum need need,
                       int64_t now)
{
    if (need == NEED_AGAIN)
        return is_costly(policy, shape) && again_balance(policy, now) > -PASS_CHANGE_COST / 4;
    /* New arguments for a kernel that has been seen may never come again. */
    bool unseen = !(shape->family->passes_taken >> policy->pass & 1) ||
                  (!shape->passes[policy->pass].taken && shape->launches > 1);
    if (need == NEED_SPARE && !unseen && !policy->exact && !is_costly(policy, shape))
        return false;
    int64_t reserve =
        need == NEED_FIRST ? -overdraft_for(policy, policy->pass) : FIRST_ALLOWANCE / 2;
    reserve += is_costly(policy, shape) ? 0 : FIRST_ALLOWANCE / 4;
    return need != NEED_NONE && first_balance(policy, now) > reserve;
}

/* The more shapes there are, the longer it takes for all of them to come round. */
static bool phase_is_over(const struct policy *policy, const struct shape *shape)
{
    /* A graph is a whole round by itself. */
    if (shape->description.is_graph && shape->family->passed_over > 1)
        return true;
    return policy->pass == NO_PASS || policy->weight - policy->weight_before_lull > LONGEST_LULL ||
           shape->family->passed_over >
               MAX(policy->families_in_phase, policy->families_in_last_phase) / 2;
}

static bool is_worth_a_change(const struct policy *policy, const struct shape *shape, int index,
                              int64_t now)
{
    int64_t balance = first_balance(policy, now);
    if (policy->exact || policy->unmet[index] >= policy->weight * SHARE_WORTH_A_CHANGE)
        return balance > PASS_CHANGE_COST - overdraft_for(policy, index);
    return shape->family->passed_over >= LAUNCHES_WORTH_A_CHANGE && balance > FIRST_ALLOWANCE / 2;
}

static struct choice measure_in(const struct policy *policy, const struct shape *shape, int index,
                                enum need need)
{
    bool risky = policy->passes[index].blocks && !may_block(shape->family);
    return (struct choice){risky ? HOLD : MEASURE, index, need};
}

struct choice policy_choose(const struct policy *policy, const struct shape *shape, int64_t now)
{
    const struct choice nothing = {LEAVE_ALONE, NO_PASS, NEED_NONE};
    if (!is_measurable(shape))
        return nothing;
    enum need need = policy->pass == NO_PASS ? NEED_NONE : need_of(policy, shape, policy->pass);
    bool waiting = shape->family->lull == policy->lull;
    int wanted = waiting && need != NEED_FIRST ? first_needed_pass(policy, shape) : NO_PASS;
    if (wanted != NO_PASS && phase_is_over(policy, shape) &&
        is_worth_a_change(policy, shape, wanted, now))
        return measure_in(policy, shape, wanted, NEED_FIRST);

    if (again_balance(policy, now) > PASS_CHANGE_COST && is_costly(policy, shape) &&
        now - policy->last_first > LONGEST_LULL) {
        wanted = most_overdue_pass(policy, shape);
        if (wanted != NO_PASS)
            return measure_in(policy, shape, wanted, NEED_AGAIN);
    }
    return can_afford(policy, shape, need, now) ? measure_in(policy, shape, policy->pass, need)
                                                : nothing;
}

int64_t policy_patience(const struct shape *shape)
{
    const struct gpu_geometry *geometry = &shape->description.geometry;
    double threads = 1;
    for (int i = 0; i < 3; i++)
        threads *= (double)geometry->grid[i] * geometry->block[i];
    bool large = shape->description.is_graph || threads >= LARGE_LAUNCH_THREADS;
    return (large ? PATIENCE_WHEN_LARGE : PATIENCE_WHEN_SMALL) +
           2 * shape->family->function->longest_ns;
}

void policy_left_alone(struct shape *shape)
{
    shape->family->last_finished_alone = false;
}

void policy_held(struct policy *policy, struct shape *shape, bool finished, int64_t waited)
{
    struct function *function = shape->family->function;
    shape->family->last_finished_alone = finished;
    shape->held_ns = shape->held_ns ? MIN(shape->held_ns, waited) : waited;
    function->finished_alone = finished ? function->finished_alone + 1 : 0;
    if (!finished) {
        function->overstays++;
        function->overstayed_ns = waited;
        policy->met_waiter = true;
    }
}

static void begin_lull(struct policy *policy, int64_t now)
{
    policy->lull++;
    policy->last_first = now;
    policy->weight_before_lull = policy->weight;
}

void policy_changed_pass(struct policy *policy, int pass, int64_t now)
{
    policy->pass = pass;
    if (pass == NO_PASS)
        return;
    policy->phase++;
    policy->families_in_last_phase = policy->families_in_phase;
    policy->families_in_phase = 0;
    begin_lull(policy, now);
}

void policy_sampled(struct policy *policy, struct shape *shape, struct choice choice, int64_t now)
{
    struct shape_pass *progress = &shape->passes[choice.pass];
    progress->taken++;
    /* An uneven gap, so that work with a period is not always met at the same point. */
    uint64_t gap = shape->varies ? shape->launches / 16 : shape->launches * 3;
    progress->due = shape->launches + gap + 1 + progress->taken * 5 % 7;
    policy->last_sample = now;
    policy->unmet[choice.pass] = 0;
    /* New arguments can keep coming, and must not keep the pass on for ever. */
    if (choice.need == NEED_FIRST &&
        (shape->varies || !(shape->family->passes_taken >> choice.pass & 1)))
        begin_lull(policy, now);
    shape->family->passes_taken |= 1U << choice.pass;
}

static bool agree(double a, double b)
{
    return fabs(a - b) <= AGREEMENT * MAX(a, b);
}

static void compare_with_family(struct shape *shape, int index, double work)
{
    struct family_pass *known = &shape->family->passes[index];
    if (!known->first)
        *known = (struct family_pass){shape, (float)work, false};
    shape->family->differs |= !agree(known->work, work);
    known->confirmed |= known->first != shape;
}

void policy_learn(struct policy *policy, struct shape *shape, int index, const double *values)
{
    const struct pass *pass = &policy->passes[index];
    struct function *function = shape->family->function;
    struct shape_pass *progress = &shape->passes[index];
    double work = 0, gate_count = 0;
    for (uint32_t i = 0; i < pass->counter_count; i++) {
        uint32_t counter = pass->first_counter + i;
        const struct gpu_counter *about = &policy->plan.counters[counter];
        function->counters_seen |= (uint64_t)(values[i] > 0) << counter;
        gate_count += policy->gates >> counter & 1 ? values[i] : 0;
        if (about->repeats && (function->is_graph || !about->stands_in))
            work += values[i];
    }
    if (index == 0) {
        function->gate_count = gate_count;
        function->gate_total += gate_count;
        policy->gate_total += gate_count;
    }
    function->passes_learnt |= 1U << index;
    function->passes_with_work |= (uint32_t)(work > 0) << index;
    if (progress->learnt++ == 0)
        compare_with_family(shape, index, work);
    else
        shape->varies |= !agree(progress->work, work);
    progress->work = MAX(progress->work, work);
}

void policy_charge(struct policy *policy, enum need need, int64_t cost)
{
    *(need == NEED_AGAIN ? &policy->again_cost : &policy->first_cost) += cost;
}
