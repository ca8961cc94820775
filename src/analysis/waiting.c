/* Splits the wall time of an average working thread into computing and kinds of waiting. */
#include "analysis/profile.h"

#include <math.h>

#define SMALLEST_SHOWN_PERCENT 0.5
#define SHORTEST_SHOWN 0.05

void profile_add_waiting(struct profile *profile, const struct run *run, struct report *report)
{
    static const struct column columns[] = {{"percent", "Time", COLUMN_PERCENT},
                                            {"seconds", "Seconds", COLUMN_SECONDS},
                                            {"activity", "Spent", COLUMN_TEXT}};
    struct table *table =
        report_add_table(report, "waiting", "Wall time", columns, COUNT_OF(columns));
    table_set_note(
        table,
        "For an average working thread. Off the CPU is asleep, blocked, or waiting for a core.");
    if (profile_is_filtered(&run->request->filter) || !(run->wall_seconds > 0))
        return;

    double cpu[ACTIVITY_COUNT] = {0};
    ARRAY_FOR_EACH(row, profile->by_activity.rows)
        cpu[row->key] = run->has_ranks ? row->ranked_seconds : row->seconds;
    double on_cpu =
        cpu[ACTIVITY_COMPUTING] + cpu[ACTIVITY_MPI] + cpu[ACTIVITY_OPENMP] + cpu[ACTIVITY_GPU];
    /* Time in an I/O call is partly in the kernel, where it has been counted as computing. */
    double io = isnan(run->io_seconds) ? 0 : run->io_seconds;
    double io_on_cpu = fmin(io, fmin(profile->system_seconds, cpu[ACTIVITY_COMPUTING]));
    double known = on_cpu + io - io_on_cpu;
    /* Processes that run side by side are workers too. */
    double workers = fmax(profile->workers, ceil(on_cpu / run->wall_seconds - 0.05));
    double whole = fmax(workers * run->wall_seconds, known);

    /* Without samples, CPU time cannot be told apart. */
    double unknown = profile->samples == 0 && on_cpu > SHORTEST_SHOWN ? NAN : 0;
    const struct {
        const char *name;
        double seconds;
    } parts[] = {
        {"computing", cpu[ACTIVITY_COMPUTING] - io_on_cpu + unknown},
        {"MPI", cpu[ACTIVITY_MPI] + unknown},
        {"OpenMP waiting", cpu[ACTIVITY_OPENMP] + unknown},
        {"I/O", run->io_seconds},
        {"waiting for the GPU", cpu[ACTIVITY_GPU] + unknown},
        {"off the CPU", whole - known},
    };
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        double share = parts[i].seconds / whole;
        table_add_row(
            table, run->wall_seconds >= SHORTEST_SHOWN && share * 100 >= SMALLEST_SHOWN_PERCENT,
            (struct cell[]){cell_number(share * 100), cell_number(share * run->wall_seconds),
                            cell_text(parts[i].name)});
    }
}
