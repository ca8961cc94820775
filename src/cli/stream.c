#include "cli/stream.h"

#include "analysis/live.h"
#include "base/file.h"
#include "cli/commands.h"
#include "render/render.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define FORMAT_LIMIT 8

/* The recorder is a fork of the process that sets these. */
static const struct row_renderer *renderer;
static const char *pattern; /* NULL: every series goes to the run folder */

struct output {
    char *path;
    int file; /* -1 once it has failed */
    enum live_series series;
    uint32_t gpu;
    char *heading; /* the last one written */
};

/* A row as text. Until it is known which series the pattern is for, lines wait. */
struct drawn_row {
    struct live_row row;
    char *heading, *text;
};

struct stream {
    const struct observed_run *run;
    struct live *live;
    ARRAY(struct output) outputs;
    ARRAY(struct drawn_row) waiting;
};

static bool is_standard_output(const char *path)
{
    return strcasecmp(path, "stdout") == 0 || equals(path, "-");
}

static bool pattern_has(const char *letters)
{
    for (const char *at = pattern; (at = strchr(at, '%')); at += 2)
        if (strchr(letters, at[1]))
            return true;
    return false;
}

/* Adds the host, and the GPU if `by_gpu`, where the pattern would not tell them apart. */
static char *expand(const struct stream *stream, const struct live_row *row, bool by_gpu)
{
    struct text path = {0};
    const char *extension = strrchr(base_name(pattern), '.') ?: pattern + strlen(pattern);
    for (const char *at = pattern;; at++) {
        if (at == extension && stream->run->has_other_nodes && !pattern_has("hr"))
            text_printf(&path, "_%s", stream->run->node);
        if (at == extension && by_gpu && !pattern_has("g"))
            text_printf(&path, "_gpu%u", row->gpu);
        if (!*at)
            return text_take(&path);
        if (*at != '%' || *++at == '%')
            text_append_bytes(&path, at, 1);
        else if (*at == 'h')
            text_append(&path, stream->run->node);
        else
            text_printf(&path, "%d",
                        *at == 'r'   ? row->rank
                        : *at == 'p' ? row->pid
                                     : (int)row->gpu);
    }
}

static struct output *find_output(struct stream *stream, const char *path)
{
    ARRAY_FOR_EACH(output, stream->outputs)
        if (equals(output->path, path))
            return output;
    return NULL;
}

static char *path_for(struct stream *stream, const struct live_row *row)
{
    struct live_outlook outlook = live_outlook(stream->live);
    const char *folder = stream->run->folder, *node = stream->run->node;
    if (pattern && row->series == outlook.best) {
        if (is_standard_output(pattern))
            return xstrdup(pattern);
        AUTO_FREE char *plain = expand(stream, row, false);
        const struct output *holder = find_output(stream, plain);
        bool shares = holder ? holder->series != row->series || holder->gpu != row->gpu
                             : outlook.gpu_count > 1;
        return shares ? expand(stream, row, true) : TAKE(plain);
    }
    if (row->series == LIVE_GPU)
        return xasprintf("%s/%s_gpu%u.%s", folder, node, row->gpu, renderer->extension);
    return xasprintf("%s/%s_%s.%s", folder, node, row->series == LIVE_NODE ? "node" : "counters",
                     renderer->extension);
}

static void give_up(struct stream *stream, struct output *output)
{
    error_describe(stream->run->notice, errno, "the time series stops, as %s cannot be written",
                   output->path);
    close_indirect(&output->file);
}

static struct output *open_output(struct stream *stream, const char *path,
                                  const struct drawn_row *line)
{
    struct output *output =
        ARRAY_PUSH(stream->outputs, {xstrdup(path), -1, line->row.series, line->row.gpu, NULL});
    bool continues = live_outlook(stream->live).resumed;
    if (is_standard_output(path)) {
        output->file = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    } else {
        AUTO_FREE char *folder = xstrndup(path, base_name(path) - path);
        if (*folder)
            make_folders(folder, NULL);
        /* A pipe that nobody reads must not hold up the recorder. */
        output->file = open(path,
                            O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY |
                                (continues ? O_APPEND : O_TRUNC),
                            0666);
    }
    if (output->file < 0)
        give_up(stream, output);
    else if (!is_standard_output(path))
        staging_add(stream->run->staging, &output->file, path, stream->run->notice);
    if (continues && (is_standard_output(path) || lseek(output->file, 0, SEEK_END) > 0))
        output->heading = xstrdup(line->heading);
    return output;
}

static void write_line(struct stream *stream, const struct drawn_row *line)
{
    AUTO_FREE char *path = path_for(stream, &line->row);
    struct output *output = find_output(stream, path) ?: open_output(stream, path, line);
    bool is_new = !output->heading || !equals(output->heading, line->heading);
    /* One write, so that it is not broken up by the job's own output. */
    AUTO_FREE char *text = xasprintf("%s%s", is_new ? line->heading : "", line->text);
    if (output->file >= 0 && file_write_all(output->file, text, strlen(text)) < 0)
        give_up(stream, output);
    free(output->heading);
    output->heading = xstrdup(line->heading);
}

static void write_waiting(struct stream *stream)
{
    ARRAY_FOR_EACH(line, stream->waiting) {
        write_line(stream, line);
        free(line->heading);
        free(line->text);
    }
    stream->waiting.count = 0;
}

static char *draw(const struct table *table, bool heading)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        abort();
    if (heading)
        renderer->heading(table, out);
    else
        renderer->row(table, 0, out);
    fclose(out);
    return text;
}

static void take_row(void *context, const struct live_row *row)
{
    struct stream *stream = context;
    ARRAY_PUSH(stream->waiting, {*row, draw(row->table, true), draw(row->table, false)});
}

static void *open_stream(const struct observed_run *run)
{
    struct stream *stream = NEW(struct stream);
    stream->run = run;
    stream->live = live_new(run->folder, run->node, take_row, stream);
    return stream;
}

static bool visit(void *context, const Rec__Record *record)
{
    struct stream *stream = context;
    live_add(stream->live, record);
    if (stream->waiting.count && (!pattern || live_outlook(stream->live).settled))
        write_waiting(stream);
    return true;
}

static void close_stream(void *context)
{
    struct stream *stream = context;
    write_waiting(stream);
    ARRAY_FOR_EACH(output, stream->outputs) {
        close_indirect(&output->file);
        free(output->path);
        free(output->heading);
    }
    ARRAY_FREE(stream->outputs);
    ARRAY_FREE(stream->waiting);
    live_free(stream->live);
    free(stream);
}

static bool check_pattern(const struct option_values *output)
{
    if (!*base_name(pattern)) {
        say("%s must name a file, or be stdout", output->origin);
        return false;
    }
    for (const char *at = pattern; (at = strchr(at, '%')); at += 2) {
        if (!at[1] || !strchr("rphg%", at[1])) {
            say("%s may have %%r, %%p, %%h, %%g and %%%%, not \"%.2s\"", output->origin, at);
            return false;
        }
    }
    return true;
}

bool stream_prepare(const struct option_values *format, const struct option_values *output,
                    struct run_request *request)
{
    static const struct run_observer observer = {open_stream, visit, close_stream};
    if (!format->last && !output->last)
        return true;
    pattern = output->last;
    const char *extension = strrchr(base_name(pattern ?: ""), '.') ?: ".";
    const char *names[FORMAT_LIMIT] = {0};
    int chosen = 0;
    for (int i = 0; all_row_renderers[i]; i++) {
        names[i] = all_row_renderers[i]->name;
        if (strcasecmp(extension + 1, names[i]) == 0 ||
            strcasecmp(extension + 1, all_row_renderers[i]->extension) == 0)
            chosen = i;
    }
    if (!option_choice(format, names, &chosen) || (pattern && !check_pattern(output)))
        return false;
    renderer = all_row_renderers[chosen];
    request->observer = &observer;
    request->observer_prints = pattern && is_standard_output(pattern);
    return true;
}
