#include "analysis/gpu_work/work.h"

#include "base/text.h"
#include "metric/gpu_passes.h"

#include <math.h>

/* A zero is reported if no more than this share of the time could hide something. */
#define NEGLIGIBLE_SHARE 0.02

const struct arithmetic arithmetic[ARITHMETIC_KINDS] = {
    {"fp64", "vector"}, {"fp32", "vector"}, {"fp16", "vector"},
    {"fp64", "tensor"}, {"tf32", "tensor"}, {"fp16", "tensor"},
    {"bf16", "tensor"}, {"fp8", "tensor"},  {"int8", "tensor"},
};
const char *const operation_names[3] = {"add", "multiply", "fma"};

static char *fixed_name(int number)
{
    static const char *const guesses[] = {"least", "likely", "most"};
    static const char *const others[] = {"gpu.instructions", "gpu.instructions.fp64",
                                         "gpu.dram.bytes_read", "gpu.dram.bytes_written"};
    if (number == INT8_TENSOR)
        return xstrdup("gpu.ops.int8");
    if (number < ARITHMETIC_KINDS)
        return xasprintf("gpu.flops.%s.%s", arithmetic[number].precision, arithmetic[number].unit);
    if (number < FIRST_GUESS)
        return xasprintf("gpu.flops.%s.%s", arithmetic[(number - FIRST_OPERATION) / 3].precision,
                         operation_names[(number - FIRST_OPERATION) % 3]);
    if (number < ALL_INSTRUCTIONS)
        return xasprintf("gpu.guess.%s.%s", arithmetic[(number - FIRST_GUESS) / 3].precision,
                         guesses[(number - FIRST_GUESS) % 3]);
    return xstrdup(others[number - ALL_INSTRUCTIONS]);
}

void work_metrics_start(struct work_metrics *metrics)
{
    for (int number = 0; number < FIXED_METRICS; number++) {
        AUTO_FREE char *name = fixed_name(number);
        pool_add(&metrics->names, name);
        metrics->about[number] = (struct work_metric){"", true, false};
    }
}

void work_metrics_free(struct work_metrics *metrics)
{
    pool_free(&metrics->names);
    pool_free(&metrics->units);
}

static void find_peaks(struct work_evaluator *evaluator)
{
    for (int kind = 0; kind < ARITHMETIC_KINDS; kind++) {
        AUTO_FREE char *name =
            xasprintf("gpu.peak.%s_%s", arithmetic[kind].precision, arithmetic[kind].unit);
        struct selection peak = {0};
        struct value value = {.number = NAN};
        if (engine_select(evaluator->engine, name, &peak, NULL) == 0 && peak.count == 1) {
            struct evaluator *constants = evaluator_new(evaluator->engine, &peak, NULL, 0);
            evaluate(constants, &(struct count){0}, 1, &value);
            evaluator_free(constants);
        }
        evaluator->peaks[kind] = value.number;
        ARRAY_FREE(peak);
    }
}

static void number_metrics(struct work_evaluator *evaluator, struct work_metrics *metrics,
                           const struct selection *asked)
{
    struct selection *selection = &evaluator->selection;
    size_t kept = 0;
    ARRAY_FOR_EACH(metric, *selection) {
        uint32_t number;
        const char *name = (*metric)->name;
        if (kept == WORK_METRIC_LIMIT || (!pool_find(&metrics->names, name, &number) &&
                                          metrics->names.strings.count == WORK_METRIC_LIMIT))
            continue;
        number = evaluator->numbers[kept] = pool_add(&metrics->names, name);
        struct work_metric *about = &metrics->about[number];
        about->unit = pool_keep(&metrics->units, (*metric)->unit);
        about->adds_up =
            gpu_is_raw_counter(name) ? ends_with(name, ".sum") : metric_adds_up(*metric);
        ARRAY_FOR_EACH(one, *asked)
            about->asked |= equals((*one)->name, name);
        selection->items[kept++] = *metric;
    }
    selection->count = kept;
}

int work_evaluator_open(struct work_evaluator *evaluator, struct work_metrics *metrics,
                        const struct gpu_client *client, struct error *error)
{
    *evaluator = (struct work_evaluator){.like = client};
    for (int kind = 0; kind < ARITHMETIC_KINDS; kind++)
        evaluator->peaks[kind] = NAN;
    if (!client->counters.count)
        return 0;
    int result = gpu_engine_new(client->chip, client->selection, &evaluator->engine,
                                &evaluator->selection, error);
    if (result < 0)
        return result;
    struct hardware *hardware = engine_hardware(evaluator->engine);
    hardware_set_constant(hardware, "multiprocessors", client->multiprocessors);
    hardware_set_constant(hardware, "clock_mhz", client->clock_mhz);
    find_peaks(evaluator);

    struct selection asked = {0};
    engine_select(evaluator->engine, client->selection, &asked, NULL);
    number_metrics(evaluator, metrics, &asked);
    ARRAY_FREE(asked);
    ARRAY(struct count_column) columns = {0};
    ARRAY_FOR_EACH(counter, client->counters)
        ARRAY_PUSH(columns, {counter->name, 0, NULL});
    evaluator->evaluator =
        evaluator_new(evaluator->engine, &evaluator->selection, columns.items, columns.count);
    ARRAY_FREE(columns);
    return 0;
}

bool work_evaluator_suits(const struct work_evaluator *evaluator, const struct gpu_client *client)
{
    const struct gpu_client *like = evaluator->like;
    bool same = like && like->chip == client->chip && like->selection == client->selection &&
                like->multiprocessors == client->multiprocessors &&
                like->clock_mhz == client->clock_mhz &&
                like->counters.count == client->counters.count;
    for (size_t i = 0; same && i < client->counters.count; i++)
        same = like->counters.items[i].name == client->counters.items[i].name;
    return same;
}

void work_evaluator_close(struct work_evaluator *evaluator)
{
    evaluator_free(evaluator->evaluator);
    ARRAY_FREE(evaluator->selection);
    engine_free(evaluator->engine);
    *evaluator = (struct work_evaluator){0};
}

/* The engine passes on the least coverage of a metric's inputs, so a basis travels as one. */
static void evaluate_shape(struct work_evaluator *evaluator, const struct estimate *counters,
                           struct gpu_work *work)
{
    size_t width = evaluator->like->counters.count, count = evaluator->selection.count;
    AUTO_FREE struct count *counts = xcalloc(3 * width, sizeof *counts);
    AUTO_FREE struct value *values = xcalloc(3 * count, sizeof *values);
    for (size_t i = 0; i < width; i++) {
        const double numbers[] = {counters[i].value, counters[i].low, counters[i].high};
        for (size_t row = 0; row < 3; row++)
            counts[row * width + i] =
                (struct count){numbers[row], (double)counters[i].basis / BASIS_MEASURED, 1};
    }
    evaluate(evaluator->evaluator, counts, 3, values);
    for (size_t i = 0; i < count; i++) {
        double value = values[i].number, a = values[count + i].number,
               b = values[2 * count + i].number;
        if (values[i].status != STATUS_UNAVAILABLE)
            work->amounts[evaluator->numbers[i]].estimate =
                (struct estimate){(enum basis)lround(values[i].coverage * BASIS_MEASURED), value,
                                  fmin(value, fmin(a, b)), fmax(value, fmax(a, b))};
    }
}

static void use_guesses(struct gpu_work *work)
{
    for (int kind = FP64_VECTOR; kind <= FP32_VECTOR; kind++) {
        const struct amount *guesses = &work->amounts[FIRST_GUESS + 3 * kind];
        if (work->amounts[kind].estimate.basis == BASIS_NONE &&
            guesses[1].estimate.basis != BASIS_NONE)
            work->amounts[kind].estimate =
                (struct estimate){BASIS_ESTIMATED, guesses[1].estimate.value,
                                  guesses[0].estimate.low, guesses[2].estimate.high};
    }
}

/* Tensor work dwarfs the rest. With it known the sum is a low estimate, and without it, none. */
static enum basis basis_of(const struct gpu_work *work)
{
    enum basis weakest[2] = {BASIS_MEASURED, BASIS_MEASURED};
    bool found[2] = {false, false};
    for (int kind = 0; kind < ARITHMETIC_KINDS; kind++) {
        bool tensor = kind >= VECTOR_KINDS;
        weakest[tensor] = MIN(weakest[tensor], work->amounts[kind].estimate.basis);
        found[tensor] |= work->amounts[kind].estimate.value > 0;
    }
    bool mostly_known = found[true] || (found[false] && weakest[true] != BASIS_NONE);
    return MAX(MIN(weakest[false], weakest[true]), mostly_known ? BASIS_ESTIMATED : BASIS_NONE);
}

void work_of_shape(struct work_evaluator *evaluator, const struct work_metrics *metrics,
                   const struct client_shape *shape, const struct estimate *counters,
                   struct gpu_work *work)
{
    /* Never 0, so that a launch without a time still counts as something missing. */
    double seconds = fmax(runs_seconds(shape->runs), 1e-9);
    *work = (struct gpu_work){shape->runs.launches, runs_seconds(shape->runs),
                              .partly_untimed = shape->runs.timed < shape->runs.launches};
    if (evaluator->evaluator)
        evaluate_shape(evaluator, counters, work);
    use_guesses(work);
    work->seconds_by_basis[basis_of(work)] = seconds;
    for (size_t i = 0; i < metrics->names.strings.count; i++) {
        struct amount *amount = &work->amounts[i];
        *(amount->estimate.basis == BASIS_NONE ? &amount->seconds_missing : &amount->seconds) =
            seconds;
        /* What does not add up is averaged over the GPU's time. */
        if (!metrics->about[i].adds_up)
            amount->estimate.value *= seconds;
    }
}

static void add_estimate(struct estimate *sum, const struct estimate *part)
{
    if (part->basis == BASIS_NONE)
        return;
    *sum =
        (struct estimate){sum->basis == BASIS_NONE ? part->basis : MIN(sum->basis, part->basis),
                          sum->value + part->value, sum->low + part->low, sum->high + part->high};
}

void gpu_work_add(struct gpu_work *sum, const struct gpu_work *part)
{
    sum->launches += part->launches;
    sum->seconds += part->seconds;
    sum->partly_untimed |= part->partly_untimed;
    for (int basis = 0; basis < BASES; basis++)
        sum->seconds_by_basis[basis] += part->seconds_by_basis[basis];
    for (int i = 0; i < WORK_METRIC_LIMIT; i++) {
        add_estimate(&sum->amounts[i].estimate, &part->amounts[i].estimate);
        sum->amounts[i].seconds += part->amounts[i].seconds;
        sum->amounts[i].seconds_missing += part->amounts[i].seconds_missing;
    }
}

struct amount work_flops(const struct gpu_work *work, const char *precision)
{
    struct amount sum = {.seconds = INFINITY};
    for (int kind = 0; kind < INT8_TENSOR; kind++) {
        const struct amount *part = &work->amounts[kind];
        if (precision && !equals(precision, arithmetic[kind].precision))
            continue;
        add_estimate(&sum.estimate, &part->estimate);
        sum.seconds = fmin(sum.seconds, part->seconds);
        sum.seconds_missing = fmax(sum.seconds_missing, part->seconds_missing);
    }
    return sum;
}

double amount_value(const struct amount *amount)
{
    bool hidden = amount->seconds_missing > NEGLIGIBLE_SHARE * amount->seconds;
    return amount->estimate.basis == BASIS_NONE || (amount->estimate.value == 0 && hidden)
               ? NAN
               : amount->estimate.value;
}

double gpu_work_intensity(const struct gpu_work *work)
{
    struct amount flops = work_flops(work, NULL);
    return amount_value(&flops) /
           (amount_value(&work->amounts[DRAM_READ]) + amount_value(&work->amounts[DRAM_WRITTEN]));
}
