#include "analysis/analysis.h"

#include "analysis/loader.h"
#include "base/text.h"
#include "record/folder.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#define FILE_WARNING_LIMIT 3

/* In the order of the report. */
static const struct topic *const all_topics[] = {
    &job_topic,     &machine_topic,        &exact_topic,
    &counter_topic, &gpu_work_topic,       &gpu_topic,
    &amd_topic,     &profile_topic,        &file_topic,
    &rank_topic,    &memory_traffic_topic, &energy_topic,
    &timeline_topic};

const char *const large_tables[] = {"stacks",
                                    "calltree",
                                    "callers",
                                    "rank_functions",
                                    "thread_functions",
                                    "energy_timeline",
                                    "memory_traffic_timeline",
                                    "other_io",
                                    "processes",
                                    "threads",
                                    "node_timeline",
                                    "process_timeline",
                                    "gpu_timeline",
                                    "gpu_flops_timeline",
                                    "counter_timeline",
                                    "rank_counters",
                                    NULL};

/* Scripts may rely on these names, so each is there even when nothing measured it. */
static const struct {
    const char *name, *unit;
} promised_metrics[] = {
    {"gpu.flops.fp64", "flop"},  {"gpu.flops.fp32", "flop"}, {"gpu.flops.tf32", "flop"},
    {"gpu.flops.fp16", "flop"},  {"gpu.flops.bf16", "flop"}, {"gpu.flops.fp8", "flop"},
    {"gpu.flops.total", "flop"},
};

static void add_promised_metrics(struct report *report)
{
    for (size_t i = 0; i < COUNT_OF(promised_metrics); i++)
        if (!report_has_metric(report, promised_metrics[i].name))
            report_add_metric(
                report,
                &(struct job_metric){
                    .name = promised_metrics[i].name,
                    .unit = promised_metrics[i].unit,
                    .status = STATUS_UNAVAILABLE,
                    .explanation = "the flopsight that recorded this run does not measure it"});
}

static void suggest_commands(const char *folder, struct report *report)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    size_t length = here ? strlen(here) : 0;
    if (length && starts_with(folder, here) && folder[length] == '/' && folder[length + 1])
        folder += length + 1;
    AUTO_TEXT struct text word = {0};
    text_append(&word, folder[0] == '-' ? "./" : "");
    text_append_shell_word(&word, folder);
    static const char *const options[] = {"--table functions",     "--table calltree --lines",
                                          "--table callers",       "--table metrics",
                                          "--table node_timeline", "--format json"};
    for (size_t i = 0; i < COUNT_OF(options); i++)
        ARRAY_PUSH(report->next_commands,
                   report_string(report, "flopsight report %s %s", word.bytes, options[i]));
}

/* Gives the index of the next node's first file, or -errno. */
static ssize_t load_node(struct run *run, const run_files *files, size_t first, void **states,
                         struct error *error)
{
    struct node node = {0};
    size_t next = first;
    int result = 0;
    for (; result != -EPROTO && next < files->count &&
           equals(files->items[next].node, files->items[first].node);
         next++) {
        result = load_file(run, &node, files->items[next].path, error);
        /* A recorder that is killed, or still writing, leaves part of a frame. */
        if (result < 0 && result != -ENODATA && run->unreadable_files++ < FILE_WARNING_LIMIT)
            report_warn(run->report, "%s. What came before is used.", error->message);
    }
    if (node.unfinished_files)
        node_add_missing_lines(&node);
    for (size_t i = 0; node.files && i < COUNT_OF(all_topics); i++)
        if (all_topics[i]->add_node)
            all_topics[i]->add_node(states[i], run, &node);
    node_free(&node);
    return result == -EPROTO ? result : (ssize_t)next;
}

static int load_nodes(struct run *run, void **states, struct error *error)
{
    run_files files = {0};
    ssize_t next = run_folder_list(run->folder, NULL, &files, error);
    if (next == 0)
        error_describe(error, 0, "%s holds no recorded run", run->folder);
    while (next >= 0 && (size_t)next < files.count)
        next = load_node(run, &files, next, states, error);
    run_files_free(&files);
    return next < 0 ? (int)next : run->job ? 0 : -ENODATA;
}

int analyze_run(const char *folder, const struct analysis_request *request, struct report *report,
                struct error *error)
{
    struct run run = {.folder = folder, .request = request, .report = report, .io_seconds = NAN};
    void *states[COUNT_OF(all_topics)];
    struct error cause;
    report_init(report);
    for (size_t i = 0; i < COUNT_OF(all_topics); i++)
        states[i] = xcalloc(1, all_topics[i]->state_size);

    int result = load_nodes(&run, states, &cause);
    for (size_t i = 0; i < COUNT_OF(all_topics); i++) {
        if (result == 0)
            all_topics[i]->report(states[i], &run, report);
        if (all_topics[i]->free)
            all_topics[i]->free(states[i]);
        free(states[i]);
    }
    if (result == 0 && run.mistake.message[0])
        result = error_set(&cause, EINVAL, "%s", run.mistake.message);
    add_promised_metrics(report);
    suggest_commands(folder, report);

    run_free(&run);
    return result < 0 ? error_set(error, -result, "%s", cause.message) : 0;
}
