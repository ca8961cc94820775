/* Observations that come from the time profile. */
#include "analysis/profile.h"

#include "base/text.h"
#include "table/quantity.h"

#include <math.h>

/* Shares of the wall time from which something is worth saying. */
#define IMBALANCE_SHARE 0.1
#define IMBALANCE_PERCENT 25
#define RUNTIME_SHARE 0.25
#define HOT_FUNCTION_SHARE 0.2
/* Of a hot function's own time. */
#define SCALAR_SHARE 0.3

static const struct breakdown_row *activity_row(const struct profile *profile,
                                                enum activity activity)
{
    static const struct breakdown_row none;
    return activity < profile->by_activity.rows.count ? &profile->by_activity.rows.items[activity]
                                                      : &none;
}

static struct imbalance imbalance_in(const struct breakdown_row *row, const struct run *run,
                                     bool threads)
{
    return threads ? row->threads
                   : imbalance_of(row->most_on_a_rank, row->ranked_seconds, run->rank_count);
}

/* Gives the seconds that it explains. */
static double observe_imbalance(const struct profile *profile, const struct run *run,
                                struct report *report, bool threads)
{
    const struct breakdown_row *computing = activity_row(profile, ACTIVITY_COMPUTING),
                               *worst = NULL;
    struct imbalance whole = imbalance_in(computing, run, threads);
    if (!(whole.percent >= IMBALANCE_PERCENT) ||
        !run_is_worth_advice(run, whole.seconds, IMBALANCE_SHARE))
        return 0;
    ARRAY_FOR_EACH(row, profile->by_function.rows)
        if (profile->functions.items[row->key].activity == ACTIVITY_COMPUTING &&
            imbalance_in(row, run, threads).seconds >
                (worst ? imbalance_in(worst, run, threads).seconds : 0))
            worst = row;
    /* Threads often have different jobs. It is imbalance only where they share one. */
    if (!worst ||
        (threads && (worst->threads.percent > 95 || worst->threads.seconds < whole.seconds / 2)))
        return 0;
    report_observe(report,
                   (struct observation){
                       threads ? "thread_imbalance" : "rank_imbalance", whole.seconds,
                       report_string(report,
                                     "The work is uneven: %s %d computes for %s s longer than the "
                                     "mean, most of all in %s.",
                                     threads ? "thread" : "rank",
                                     threads ? computing->slowest_thread : computing->slowest_rank,
                                     quantity_real(whole.seconds).text,
                                     profile->functions.items[worst->key].name),
                       threads ? "Divide it evenly, or hand it out in small pieces, as "
                                 "schedule(dynamic) does. --table thread_functions has each thread."
                               : "Give each rank the same amount, or turn on the program's load "
                                 "balancing. --table rank_functions has each rank."});
    return whole.seconds;
}

static void observe_mpi(const struct profile *profile, const struct run *run, struct report *report,
                        double from_imbalance)
{
    const char *top = NULL;
    double seconds = 0;
    ARRAY_FOR_EACH(row, profile->by_function.rows) {
        const struct profile_function *function = &profile->functions.items[row->key];
        if (function->activity != ACTIVITY_MPI || starts_with(function->name, "MPI_Init") ||
            equals(function->name, "MPI_Finalize"))
            continue;
        seconds += row->ranked_seconds / (double)run->rank_count;
        top = top ?: function->name;
    }
    if (!top || !run_is_worth_advice(run, seconds - from_imbalance, RUNTIME_SHARE))
        return;
    report_observe(
        report,
        (struct observation){
            "mpi_share", seconds - from_imbalance,
            report_string(report,
                          "Ranks spend %.0f%% of the time in MPI, mostly in %s, with %zu ranks on "
                          "%zu node%s.",
                          percent_of(seconds, run->wall_seconds), top, run->rank_count,
                          run->host_count, plural((double)run->host_count)),
            run->host_count > 1
                ? "Try fewer, fuller nodes, and place ranks that exchange the most on the same one."
                : "The network plays no part on one node: send fewer, larger messages, or give "
                  "each rank more work."});
}

static void observe_openmp(const struct profile *profile, const struct run *run,
                           struct report *report, double from_imbalance)
{
    double seconds = activity_row(profile, ACTIVITY_OPENMP)->seconds / fmax(profile->workers, 1);
    if (run_is_worth_advice(run, seconds - from_imbalance, RUNTIME_SHARE))
        report_observe(
            report,
            (struct observation){
                "openmp_waiting", seconds - from_imbalance,
                report_string(report,
                              "Threads spend %.0f%% of the time waiting in the OpenMP runtime.",
                              percent_of(seconds, run->wall_seconds)),
                "Parallelise the serial parts, merge small parallel regions, or use fewer "
                "threads."});
}

static void observe_scalar_code(const struct profile *profile, const struct run *run,
                                struct report *report)
{
    ARRAY_FOR_EACH(row, profile->by_function.rows) {
        const struct profile_function *function = &profile->functions.items[row->key];
        double seconds = row->seconds / fmax(profile->workers, 1);
        if (!run_is_worth_advice(run, seconds, HOT_FUNCTION_SHARE))
            return;
        if (function->scalar_seconds < row->seconds * SCALAR_SHARE ||
            function->vector_seconds > function->scalar_seconds / 4)
            continue;
        bool in_math = equals(profile->group_names.strings.items[function->group], "MATH");
        report_observe(report,
                       (struct observation){
                           "scalar_code", seconds * function->scalar_seconds / row->seconds,
                           report_string(report,
                                         "%s takes %.0f%% of the CPU time, and %.0f%% of that is "
                                         "scalar floating point against %.0f%% vector.",
                                         function->name, percent_of(row->seconds, profile->seconds),
                                         percent_of(function->scalar_seconds, row->seconds),
                                         percent_of(function->vector_seconds, row->seconds)),
                           in_math ? "Call a vector math library from the loop, as -O3 -ffast-math "
                                     "-march=native does."
                                   : "Build with -O3 -march=native, and see why the loop is not "
                                     "vectorised with -fopt-info-vec-missed."});
        return;
    }
}

void profile_observe(const struct profile *profile, const struct run *run, struct report *report)
{
    if (profile->samples == 0)
        return;
    observe_mpi(profile, run, report, observe_imbalance(profile, run, report, false));
    observe_openmp(profile, run, report, observe_imbalance(profile, run, report, true));
    observe_scalar_code(profile, run, report);
}
