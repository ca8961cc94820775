#include "analysis/files.h"

#include "base/text.h"
#include "table/quantity.h"

#include <math.h>
#include <string.h>

#define FILES_SHOWN 6
/* Every program reads a few small files of the system's as it starts. */
#define READ_BYTES_SHOWN (1.0 * MIB)
#define TINY_CALL_BYTES 1024
#define MANY_CALLS 10000
#define TINY_CALLS_SHARE 0.1
#define RANKS_PER_STRIPE 4

static const double *counts_in(const struct file_row *row, enum io_direction direction)
{
    return row->counts + direction * IO_PER_DIRECTION;
}

static double bytes_moved(const struct file_row *row)
{
    return row->counts[IO_READ_BYTES] + row->counts[IO_WRITE_BYTES];
}

static int compare_rows(const void *left, const void *right)
{
    const struct file_row *a = left, *b = right;
    return COMPARE(bytes_moved(b), bytes_moved(a)) ?: strcmp(a->path, b->path);
}

#define DIRECTION_CELLS 6

/* The remainder has bytes and nothing else. */
static void fill_direction(const struct file_row *row, enum io_direction direction,
                           struct cell *cells)
{
    const double *counts = counts_in(row, direction);
    bool known = !equals(row->path, NO_FILE);
    cells[0] = cell_number(counts[0]);
    cells[1] = cell_if(known, counts[1]);
    cells[2] = cell_if(counts[1] > 0, counts[0] / counts[1]);
    cells[3] = cell_if(known, counts[2] * 1e-9);
    cells[4] = cell_if(counts[2] > 0, counts[0] / (counts[2] * 1e-9));
    cells[5] = cell_if(known, row->ranks[direction]);
}

static void add_full_table(const struct files *files, struct report *report, bool hidden)
{
    static const struct column columns[] = {
        {"path", "File", COLUMN_PATH},
        {"bytes_read", "Read", COLUMN_BYTES},
        {"read_calls", NULL, COLUMN_COUNT},
        {"bytes_per_read", NULL, COLUMN_REAL},
        {"read_seconds", NULL, COLUMN_SECONDS},
        {"read_bytes_per_second", NULL, COLUMN_BYTES},
        {"reader_ranks", NULL, COLUMN_COUNT},
        {"bytes_written", "Written", COLUMN_BYTES},
        {"write_calls", NULL, COLUMN_COUNT},
        {"bytes_per_write", NULL, COLUMN_REAL},
        {"write_seconds", NULL, COLUMN_SECONDS},
        {"write_bytes_per_second", NULL, COLUMN_BYTES},
        {"writer_ranks", NULL, COLUMN_COUNT},
        {"opens", "Opens", COLUMN_COUNT},
        {"seeks", "Seeks", COLUMN_COUNT},
        {"stats", "Stats", COLUMN_COUNT},
        {"syncs", "Syncs", COLUMN_COUNT},
        {"other_seconds", "Their\ns", COLUMN_SECONDS},
        {"bytes_mapped", "Mapped", COLUMN_BYTES},
    };
    struct table *table = report_add_table(
        report, hidden ? "other_io" : "files",
        hidden ? "I/O on /proc, /sys, pipes and sockets" : "Files", columns, COUNT_OF(columns));
    table_set_note(table, "Sums over ranks. FOLDER/* stands for files past the limit, and " NO_FILE
                          " for bytes that only the kernel saw.");
    ARRAY_FOR_EACH(row, files->rows) {
        struct cell cells[COUNT_OF(columns)] = {cell_text(row->path)},
                    *rest = cells + 1 + 2 * DIRECTION_CELLS;
        fill_direction(row, IO_READ, cells + 1);
        fill_direction(row, IO_WRITE, cells + 1 + DIRECTION_CELLS);
        for (int kind = IO_OPENS; kind < IO_COUNTS; kind++)
            *rest++ = cell_if(!equals(row->path, NO_FILE),
                              row->counts[kind] * (kind == IO_OTHER_NS ? 1e-9 : 1));
        if (row->hidden == hidden)
            table_add_row(table, false, cells);
    }
}

static void add_direction_table(const struct files *files, struct report *report,
                                enum io_direction direction)
{
    static const struct column columns[] = {
        {"bytes", "Bytes", COLUMN_BYTES},
        {"calls", "Calls", COLUMN_COUNT},
        {"bytes_per_call", "Bytes\na call", COLUMN_REAL},
        {"seconds", "Seconds", COLUMN_SECONDS},
        {"bytes_per_second", "Per\nsecond", COLUMN_BYTES},
        {"ranks", "Ranks", COLUMN_COUNT},
        {"path", "File", COLUMN_PATH},
    };
    bool reads = direction == IO_READ;
    struct table *table =
        report_add_table(report, reads ? "file_reads" : "file_writes",
                         reads ? "Files read" : "Files written", columns, COUNT_OF(columns));
    table_set_note(
        table,
        "Sums over ranks. Calls are system calls, and the rate is for the time spent in them.");
    size_t shown = 0;
    ARRAY_FOR_EACH(row, files->rows) {
        struct cell cells[COUNT_OF(columns)];
        double bytes = counts_in(row, direction)[0];
        if (row->hidden || bytes <= 0)
            continue;
        fill_direction(row, direction, cells);
        cells[DIRECTION_CELLS] = cell_text(row->path);
        bool small = bytes < READ_BYTES_SHOWN && (reads || row->path[0] != '/');
        table_add_row(table, !small && shown++ < FILES_SHOWN, cells);
    }
}

static void add_lustre_table(const struct files *files, struct report *report)
{
    static const struct column columns[] = {
        {"path", "File", COLUMN_PATH},
        {"mirror", "Mirror", COLUMN_ID},
        {"start", "From", COLUMN_BYTES},
        {"end", "To", COLUMN_BYTES},
        {"stripe_size", "Stripe\nsize", COLUMN_COUNT},
        {"stripe_offset", "Stripe\noffset", COLUMN_ID},
        {"stripe_count", "Stripe\ncount", COLUMN_ID},
        {"osts", "OSTs", COLUMN_NAME},
    };
    struct table *table =
        report_add_table(report, "lustre", "Lustre layouts", columns, COUNT_OF(columns));
    table_set_note(
        table,
        "As lfs getstripe has them: the offset is the first OST, and a count of -1 means all.");
    ARRAY_FOR_EACH(row, files->rows) {
        ARRAY_FOR_EACH(part, row->layout) {
            AUTO_TEXT struct text osts = {0};
            text_append(&osts, part->on_metadata_target ? "MDT" : "");
            ARRAY_FOR_EACH(ost, part->osts)
                text_printf(&osts, "%s%u", osts.length ? " " : "", *ost);
            bool composite = row->layout.count > 1;
            table_add_row(table, table_row_count(table) < FILES_SHOWN,
                          (struct cell[]){
                              cell_text(row->path), cell_if(part->mirror, part->mirror),
                              cell_if(composite, (double)part->start),
                              cell_if(part->end != LUSTRE_TO_END, (double)part->end),
                              cell_number(part->stripe_size),
                              cell_if(part->osts.count, part->osts.count ? part->osts.items[0] : 0),
                              cell_number(part->stripe_count),
                              cell_text(osts.length ? osts.bytes : NULL)});
        }
    }
}

/* Gives words for the summary. */
static const char *add_totals(const struct files *files, const struct run *run,
                              struct report *report, enum io_direction direction)
{
    static const char *const names[][3] = {
        {"io.bytes_read", "io.read_bytes_per_second", "io.storage_bytes_read"},
        {"io.bytes_written", "io.write_bytes_per_second", "io.storage_bytes_written"}};
    double bytes = 0, timed_bytes = 0, seconds = 0;
    ARRAY_FOR_EACH(row, files->rows) {
        const double *counts = counts_in(row, direction);
        bytes += row->hidden ? 0 : counts[0];
        timed_bytes += row->hidden || counts[2] <= 0 ? 0 : counts[0];
        seconds += row->hidden ? 0 : counts[2] * 1e-9;
    }
    const struct run_note *note = run_find_note(run, TOPIC_IO);
    const char *why_not = note ? note->reason : "the run ended before its first reading";
    bool whole = files->with_totals == files->launches,
         any = files->with_agent || files->with_totals;
    const char *how =
        !any     ? why_not
        : !whole ? "the agent's last counts, with none of the kernel's to check them by"
        : files->unchecked[direction]
            ? "the agent's counts: the kernel's lack processes that nobody waited for"
        : files->from_storage[direction] ? "part is the block layer's count, in whole pages"
                                         : NULL;
    report_add_metric(report,
                      &(struct job_metric){names[direction][0], "B",
                                           !any  ? STATUS_UNAVAILABLE
                                           : how ? STATUS_ESTIMATED
                                                 : STATUS_MEASURED,
                                           bytes,
                                           files->with_agent ? "agent and proc"
                                                             : "proc, pipes and sockets included",
                                           how, NULL});
    report_add_metric(report, &(struct job_metric){
                                  names[direction][1], "B/s",
                                  seconds > 0 ? STATUS_MEASURED : STATUS_UNAVAILABLE,
                                  timed_bytes / seconds, "agent",
                                  files->with_agent ? "the job made no such call" : why_not, NULL});
    report_add_metric(report, &(struct job_metric){
                                  names[direction][2], "B",
                                  whole && any ? STATUS_MEASURED : STATUS_UNAVAILABLE,
                                  files->storage_bytes[direction], "proc",
                                  any ? "the kernel gives it when the job ends" : why_not, NULL});
    if (!any)
        return NULL;
    return report_string(
        report, "%s %s%s", quantity_bytes(bytes).text, direction == IO_READ ? "read" : "written",
        seconds > 0 ? report_string(report, " at %s/s", quantity_bytes(timed_bytes / seconds).text)
                    : "");
}

static void observe_tiny_calls(const struct files *files, const struct run *run,
                               struct report *report, enum io_direction direction)
{
    const struct file_row *worst = NULL;
    double seconds = 0;
    ARRAY_FOR_EACH(row, files->rows) {
        const double *counts = counts_in(row, direction);
        if (row->hidden || equals(row->path, "stdin") || counts[1] < MANY_CALLS ||
            counts[0] / counts[1] >= TINY_CALL_BYTES)
            continue;
        /* Threads that wait at the same time lose it once. */
        double spent = counts[2] * 1e-9;
        seconds += spent / fmax(MAX(row->ranks[direction], 1), ceil(spent / run->wall_seconds));
        worst = !worst || counts[2] > counts_in(worst, direction)[2] ? row : worst;
    }
    if (!worst || seconds < run->wall_seconds * TINY_CALLS_SHARE)
        return;
    const double *counts = counts_in(worst, direction);
    report_observe(
        report, (struct observation){
                    direction == IO_READ ? "tiny_reads" : "tiny_writes", seconds,
                    report_string(report, "%s gets %s %s of %s bytes on average, which take %s s.",
                                  worst->path, quantity_count(counts[1]).text,
                                  direction == IO_READ ? "reads" : "writes",
                                  quantity_real(counts[0] / counts[1]).text,
                                  quantity_real(counts[2] * 1e-9).text),
                    direction == IO_READ
                        ? "Read in blocks of a megabyte or more, or through a buffered stream."
                        : "Collect them in a buffer of a megabyte or more, and flush less often."});
}

static void observe_stripes(const struct files *files, struct report *report)
{
    ARRAY_FOR_EACH(row, files->rows) {
        size_t stripes = 0;
        ARRAY_FOR_EACH(part, row->layout)
            stripes = MAX(stripes, part->osts.count);
        uint32_t writers = row->ranks[IO_WRITE];
        if (stripes != 1 || writers < RANKS_PER_STRIPE ||
            row->counts[IO_WRITE_BYTES] < READ_BYTES_SHOWN)
            continue;
        report_observe(
            report,
            (struct observation){
                "one_stripe", row->counts[IO_WRITE_NS] * 1e-9 / writers,
                report_string(report, "%u ranks write %s to %s, which lies on a single OST.",
                              writers, quantity_bytes(row->counts[IO_WRITE_BYTES]).text, row->path),
                "Stripe its folder before the file is made: lfs setstripe -c -1 FOLDER."});
        return;
    }
}

void files_report(void *state, struct run *run, struct report *report)
{
    struct files *files = state;
    if (files->remainder[IO_READ] > 0 || files->remainder[IO_WRITE] > 0)
        ARRAY_PUSH(files->rows, {.path = NO_FILE,
                                 .counts = {[IO_READ_BYTES] = files->remainder[IO_READ],
                                            [IO_WRITE_BYTES] = files->remainder[IO_WRITE]}});
    ARRAY_SORT(files->rows, compare_rows);

    const char *reads = add_totals(files, run, report, IO_READ),
               *writes = add_totals(files, run, report, IO_WRITE);
    const struct run_note *note = run_find_note(run, TOPIC_IO);
    if (reads)
        report_summarize(report, "I/O", "%s; %s%s%s", reads, writes,
                         note ? "; not by file, as " : "", note ? note->reason : "");
    if (files->saw_async_io)
        report_warn(report, "The job uses io_uring or Linux AIO. Of that I/O, only what reached a "
                            "disk is counted, under " NO_FILE ".");
    add_direction_table(files, report, IO_READ);
    add_direction_table(files, report, IO_WRITE);
    add_full_table(files, report, false);
    if (run_wants_table(run, "other_io"))
        add_full_table(files, report, true);
    add_lustre_table(files, report);
    observe_tiny_calls(files, run, report, IO_READ);
    observe_tiny_calls(files, run, report, IO_WRITE);
    observe_stripes(files, report);
}
