/* Sends each snapshot to wherever it was asked for, with one write for each. */
#include "cli/monitor.h"

#include "base/file.h"
#include "cli/commands.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int open_stream(const char *path, int *file, struct error *error)
{
    if (!path)
        return 0;
    *file = *path ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)
                  : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    return *file < 0
               ? error_from_errno(error, "cannot write to %s", *path ? path : "standard output")
               : 0;
}

static int create_draft(const struct monitor_output *output)
{
    return open(output->prometheus_draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

/* The collector reads only *.prom, so it never sees the draft. */
static int prepare_prometheus(struct monitor_output *output, const char *path, struct error *error)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(error, EINVAL, "%s is not a regular file, so it cannot be replaced", path);
    output->prometheus_draft = xasprintf("%s.%d.tmp", path, getpid());
    unlink(output->prometheus_draft);
    AUTO_CLOSE int trial = create_draft(output);
    return trial < 0 ? error_from_errno(error, "cannot write beside %s", path)
                     : unlink(output->prometheus_draft);
}

int monitor_output_open(struct monitor_output *output, const struct monitor_options *options,
                        struct error *error)
{
    *output = (struct monitor_output){options, -1, -1, .csv.semicolons = options->semicolons,
                                      .view.order.column = -1};
    output->text = options->plain || !(options->csv || options->json || options->prometheus);
    output->live = output->text && !options->plain && !options->command && terminal_is_ours();
    return open_stream(options->csv, &output->csv_file, error)
               ?: open_stream(options->json, &output->json_file, error)
               ?: options->prometheus ? prepare_prometheus(output, options->prometheus, error) : 0;
}

int monitor_output_sort(struct monitor_output *output, const struct snapshot *snapshot,
                        struct error *error)
{
    const struct sheet *cpus = &snapshot->sheets[SCOPE_CPU];
    const char *wanted = output->options->sort;
    AUTO_TEXT struct text known = {0};
    if (!wanted || strcasecmp(wanted, "CPU") == 0)
        return 0;
    ARRAY_FOR_EACH(column, cpus->columns) {
        AUTO_FREE char *bare = xstrndup(column->heading, strcspn(column->heading, "%"));
        if (strcasecmp(wanted, column->heading) == 0 || strcasecmp(wanted, bare) == 0) {
            output->view.order.column = (int)(column - cpus->columns.items);
            return 0;
        }
        text_printf(&known, ", %s", column->heading);
    }
    return error_set(error, EINVAL, "cannot sort by \"%s\"; the CPUs' columns here are CPU%s",
                     wanted, text_string(&known));
}

static int flush(struct monitor_output *output, int file, const char *path, struct error *error)
{
    int result = file_write_all(file, output->buffer.bytes, output->buffer.length);
    text_truncate(&output->buffer, 0);
    if (result < 0)
        error_describe(error, -result, "cannot write to %s", *path ? path : "standard output");
    return result;
}

static int replace_prometheus(struct monitor_output *output, const struct snapshot *snapshot,
                              struct error *error)
{
    const char *path = output->options->prometheus;
    AUTO_CLOSE int draft = create_draft(output);
    if (draft < 0)
        return error_from_errno(error, "cannot write beside %s", path);
    prometheus_append(&output->prometheus, snapshot, &output->buffer);
    int result = flush(output, draft, path, error);
    if (result == 0 && rename(output->prometheus_draft, path) < 0)
        result = error_from_errno(error, "cannot replace %s", path);
    if (result < 0)
        unlink(output->prometheus_draft);
    return result;
}

int monitor_output_redraw(struct monitor_output *output, const struct snapshot *snapshot,
                          struct error *error)
{
    /* In the background, the terminal is the shell's. */
    if (!output->live || !output->begun || !terminal_is_ours())
        return 0;
    terminal_enter(&output->terminal);
    terminal_measure(&output->view.width, &output->view.height);
    live_append(&output->view, snapshot, &output->buffer);
    return flush(output, STDOUT_FILENO, "", error);
}

static int write_plain(struct monitor_output *output, const struct snapshot *snapshot,
                       struct error *error)
{
    plain_append(snapshot, output->view.order, &output->buffer);
    return flush(output, STDOUT_FILENO, "", error);
}

int monitor_output_write(struct monitor_output *output, const struct snapshot *snapshot,
                         struct error *error)
{
    const struct monitor_options *options = output->options;
    if (!output->begun && !options->silent && *snapshot->left_out)
        say("%s", snapshot->left_out);
    output->begun = true;
    int result = 0;
    if (options->csv) {
        csv_append(&output->csv, snapshot, &output->buffer);
        result = flush(output, output->csv_file, options->csv, error);
    }
    if (result == 0 && options->json) {
        json_lines_append(&output->json, snapshot, &output->buffer);
        result = flush(output, output->json_file, options->json, error);
    }
    if (result == 0 && options->prometheus)
        result = replace_prometheus(output, snapshot, error);
    if (result < 0 || !output->text)
        return result;
    return output->live ? monitor_output_redraw(output, snapshot, error)
                        : write_plain(output, snapshot, error);
}

void monitor_output_close(struct monitor_output *output, const struct snapshot *snapshot)
{
    bool was_live = output->terminal.entered;
    terminal_leave(&output->terminal);
    if (was_live && snapshot)
        write_plain(output, snapshot, NULL);
    close_indirect(&output->csv_file);
    close_indirect(&output->json_file);
    free(output->prometheus_draft);
    csv_free(&output->csv);
    fixed_text_free(&output->json);
    fixed_text_free(&output->prometheus);
    text_free(&output->buffer);
}
