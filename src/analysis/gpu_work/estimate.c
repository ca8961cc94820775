#include "analysis/gpu_work/estimate.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"

#include <math.h>

#define AGREEMENT 1e-4
/* Launch times that differ by more than this suggest other work. */
#define TIME_TOLERANCE 0.25
#define FEWEST_LAUNCHES_FOR_A_TREND 8
/* Two shapes of one kernel rarely differ by more in what they do in a second. */
#define RATE_UNCERTAINTY 2
/* Of all that a gate counted. The agent spends no pass on so little. */
#define FAINT_SHARE 5e-4
#define SHARE_OF_GRAPH_NEEDED 0.9

enum likeness { SAME_ARGUMENTS, SAME_GEOMETRY, SAME_KERNEL, LIKENESSES };

struct loan {
    struct estimate total;
    double shapes, launches, seconds, least, most;
};

static bool is_sum(const struct client_counter *counter)
{
    return ends_with(counter->name, ".sum");
}

static bool agree(double least, double most)
{
    return most - least <= AGREEMENT * most;
}

/* How much longer the launches after the last sample took than those before; 1 if not known. */
static double drift_of(const struct client_shape *shape)
{
    struct runs head = shape->sampled_runs;
    double tail = shape->runs.timed - head.timed;
    if (MIN(head.timed, tail) < FEWEST_LAUNCHES_FOR_A_TREND || head.seconds <= 0)
        return 1;
    return (shape->runs.seconds - head.seconds) / tail / (head.seconds / head.timed);
}

/* About 99.9% for independent samples: the factor follows Student's t, on the safe side. */
static double margin_of(const struct sample_tally *tally, double others)
{
    double n = tally->count, effective = tally->weights * tally->weights / tally->squared_weights;
    double variance = fmax(tally->squares - tally->sum * tally->sum / n, 0) / (n - 1);
    return (3.3 + 20 / (n - 1)) * sqrt(variance * others * (others / effective + 1));
}

static struct estimate from_samples(const struct client_shape *shape,
                                    const struct sample_tally *tally,
                                    const struct client_counter *counter)
{
    double mean = tally->weighted_sum / tally->weights, launches = shape->runs.launches;
    if (!is_sum(counter))
        return (struct estimate){BASIS_COUNTED, mean, tally->least, tally->most};
    /* After a kill, a launch can have been measured and not yet traced. */
    double others = launches - tally->count;
    double total = others >= 0 ? tally->sum + mean * others : mean * launches;
    if (others <= 0)
        return (struct estimate){BASIS_MEASURED, total, total, total};

    bool steady = agree(tally->least, tally->most);
    double margin = steady ? 0 : margin_of(tally, others), drift = drift_of(shape);
    bool drifts = mean > 0 && fabs(drift - 1) > (steady ? TIME_TOLERANCE : TIME_TOLERANCE / 2);
    double shift = drifts ? mean * (launches - shape->sampled_runs.launches) * (drift - 1) : 0;
    return (struct estimate){
        (steady && !drifts) || !counter->repeats ? BASIS_COUNTED : BASIS_ESTIMATED,
        total + (steady ? 0 : shift), fmax(total - margin + fmin(1.25 * shift, 0), tally->sum),
        total + margin + fmax(1.25 * shift, 0)};
}

static bool has_samples(const struct client_shape *shape, size_t counter)
{
    return shape->tallies && shape->tallies[counter].count > 0;
}

static uint64_t key_of(const struct gpu_client *client, const struct client_shape *shape,
                       size_t counter, enum likeness likeness)
{
    const uint64_t parts[] = {(uintptr_t)client->chip,
                              (uintptr_t)client->counters.items[counter].name,
                              (uintptr_t)shape->kernel,
                              likeness,
                              likeness <= SAME_GEOMETRY ? shape->geometry : 0,
                              likeness == SAME_ARGUMENTS ? shape->arguments : 0};
    return hash_bytes(0, parts, sizeof parts);
}

static void lend(struct lenders *lenders, const struct gpu_client *client,
                 const struct client_shape *shape, size_t counter)
{
    const struct sample_tally *tally = &shape->tallies[counter];
    struct estimate own = from_samples(shape, tally, &client->counters.items[counter]);
    for (enum likeness likeness = 0; likeness < LIKENESSES; likeness++) {
        uint64_t key = key_of(client, shape, counter, likeness);
        struct loan *loan = map_get_pointer(&lenders->by_likeness, key);
        if (!loan) {
            map_put_pointer(&lenders->by_likeness, key, loan = NEW(struct loan));
            loan->least = INFINITY;
        }
        loan->total.value += own.value;
        loan->total.low += own.low;
        loan->total.high += own.high;
        loan->shapes++;
        loan->launches += shape->runs.launches;
        loan->seconds += runs_seconds(shape->runs);
        loan->least = fmin(loan->least, tally->least);
        loan->most = fmax(loan->most, tally->most);
    }
}

void lenders_gather(struct lenders *lenders, const gpu_clients *clients)
{
    ARRAY_FOR_EACH(client, *clients)
        ARRAY_FOR_EACH(shape, client->shapes)
            for (size_t i = 0; i < client->counters.count; i++)
                if (has_samples(shape, i) && shape->kernel && !shape->is_graph &&
                    shape->runs.launches > 0 && is_sum(&client->counters.items[i]))
                    lend(lenders, client, shape, i);
}

void lenders_free(struct lenders *lenders)
{
    MAP_FOR_EACH(entry, &lenders->by_likeness)
        free((void *)entry->value);
    map_free(&lenders->by_likeness);
}

static struct estimate scaled(struct estimate total, double factor, double uncertainty)
{
    return (struct estimate){BASIS_ESTIMATED, total.value * factor,
                             total.low * factor / uncertainty, total.high * factor * uncertainty};
}

static struct estimate borrow(const struct lenders *lenders, const struct gpu_client *client,
                              const struct client_shape *shape, size_t counter)
{
    double seconds = runs_seconds(shape->runs);
    for (enum likeness likeness = !shape->arguments; likeness < LIKENESSES; likeness++) {
        const struct loan *loan =
            map_get_pointer(&lenders->by_likeness, key_of(client, shape, counter, likeness));
        if (!loan)
            continue;
        /* The kernel's code does no such work. */
        if (loan->most == 0)
            return (struct estimate){.basis = BASIS_COUNTED};
        double by_count = shape->runs.launches / loan->launches, by_time = seconds / loan->seconds;
        bool alike = loan->shapes > 1 || fabs(by_time / by_count - 1) < TIME_TOLERANCE;
        if (likeness == SAME_ARGUMENTS ||
            (likeness == SAME_GEOMETRY && alike && agree(loan->least, loan->most)))
            return scaled(loan->total, by_count, 1);
        if (seconds > 0 && loan->seconds > 0)
            return scaled(loan->total, by_time, RATE_UNCERTAINTY);
    }
    return (struct estimate){.basis = BASIS_NONE};
}

/* A kernel rarely uses two tensor formats, and the agent looks for a second only in a long run. */
static void assume_one_format(const struct gpu_client *client, struct estimate *row)
{
    const struct client_counter *counters = client->counters.items;
    for (size_t found = 0; found < client->counters.count; found++)
        for (size_t i = 0;
             counters[found].gate && row[found].value > 0 && i < client->counters.count; i++)
            if (counters[i].gate == counters[found].gate && row[i].basis == BASIS_NONE)
                row[i] = (struct estimate){.basis = BASIS_COUNTED};
}

static void estimate_shape(const struct lenders *lenders, const struct gpu_client *client,
                           const struct client_shape *shape, struct estimate *row)
{
    for (size_t i = 0; i < client->counters.count; i++) {
        const struct client_counter *counter = &client->counters.items[i];
        struct estimate gate = counter->gate ? row[counter->gate - 1] : (struct estimate){0};
        if (has_samples(shape, i))
            row[i] = from_samples(shape, &shape->tallies[i], counter);
        else if (gate.basis != BASIS_NONE && gate.value == 0)
            row[i] = (struct estimate){.basis = gate.basis};
        else if (shape->kernel && !shape->is_graph)
            row[i] = borrow(lenders, client, shape, i);
    }
    if (!shape->is_graph)
        assume_one_format(client, row);
}

/* Some kernels with no matrix work keep the tensor units busy for a few cycles. */
static void dismiss_faint_gates(const struct gpu_client *client, struct estimate *rows)
{
    size_t width = client->counters.count, end = client->shapes.count * width;
    for (size_t i = 0; i < width; i++) {
        uint32_t gate = client->counters.items[i].gate;
        double total = 0;
        for (size_t row = 0; gate && row < end; row += width)
            total += rows[row + gate - 1].value;
        for (size_t row = 0; gate && row < end; row += width)
            if (rows[row + i].basis == BASIS_NONE && rows[row + gate - 1].basis != BASIS_NONE &&
                rows[row + gate - 1].value < FAINT_SHARE * total)
                rows[row + i] = (struct estimate){.basis = BASIS_COUNTED};
    }
}

/* Operations cannot be counted in a graph, but its kernels may have run outside it too. */
static void complete_graph(const struct gpu_client *client, size_t graph, struct estimate *rows)
{
    size_t width = client->counters.count;
    AUTO_FREE struct loan *parts = xcalloc(width, sizeof *parts);
    for (size_t index = graph + 1; index < client->shapes.count; index++) {
        const struct client_shape *shape = &client->shapes.items[index];
        for (size_t i = 0; shape->graph == graph + 1 && i < width; i++) {
            const struct estimate *part = &rows[index * width + i];
            parts[i].seconds += part->basis == BASIS_NONE ? 0 : runs_seconds(shape->runs);
            parts[i].total.value += part->value;
            parts[i].total.low += part->low;
            parts[i].total.high += part->high;
        }
    }
    double seconds = client->shapes.items[graph].runs.seconds;
    for (size_t i = 0; i < width; i++) {
        struct estimate *whole = &rows[graph * width + i];
        if (whole->basis == BASIS_NONE && parts[i].seconds > SHARE_OF_GRAPH_NEEDED * seconds)
            *whole = scaled(parts[i].total, 1, 1);
        whole->basis = MIN(whole->basis, BASIS_ESTIMATED);
    }
}

struct estimate *estimate_counters(const struct lenders *lenders, const struct gpu_client *client)
{
    size_t width = client->counters.count;
    struct estimate *rows = xcalloc(client->shapes.count * width, sizeof *rows);
    for (size_t i = 0; i < client->shapes.count; i++)
        estimate_shape(lenders, client, &client->shapes.items[i], &rows[i * width]);
    dismiss_faint_gates(client, rows);
    for (size_t i = 0; i < client->shapes.count; i++)
        if (client->shapes.items[i].is_graph)
            complete_graph(client, i, rows);
    return rows;
}

static void time_from_relatives(struct gpu_client *client)
{
    struct map launches = {0}, nanoseconds = {0};
    ARRAY_FOR_EACH(shape, client->shapes) {
        uint64_t key = shape->geometry ^ (uintptr_t)shape->kernel;
        map_add(&launches, key, (uint64_t)fmin(shape->runs.timed, 1e18));
        map_add(&nanoseconds, key, (uint64_t)fmin(shape->runs.seconds * SECOND, 1e18));
    }
    ARRAY_FOR_EACH(shape, client->shapes) {
        uint64_t key = shape->geometry ^ (uintptr_t)shape->kernel;
        shape->runs.likely_seconds =
            (double)map_get(&nanoseconds, key) / SECOND / fmax((double)map_get(&launches, key), 1);
    }
    map_free(&launches);
    map_free(&nanoseconds);
}

void complete_times(struct gpu_client *client)
{
    time_from_relatives(client);
    ARRAY_FOR_EACH(shape, client->shapes) {
        struct client_shape *graph = shape->graph ? &client->shapes.items[shape->graph - 1] : NULL;
        if (graph && graph->is_graph) {
            graph->runs.timed = graph->runs.launches;
            graph->runs.seconds += runs_seconds(shape->runs);
        } else {
            shape->graph = 0;
        }
    }
}
