/* Reads pcm's command line, by spelling its options our way first. */
#include "cli/monitor.h"

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "host/cpu.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#define SHORTEST_DELAY 1e-4
#define LONGEST_DELAY 1e7

enum {
    OPTION_NO_CORES,
    OPTION_CORES,
    OPTION_NO_SOCKETS,
    OPTION_NO_SYSTEM,
    OPTION_ITERATIONS,
    OPTION_CSV,
    OPTION_SEMICOLONS,
    OPTION_PCM_COLUMNS,
    OPTION_JSON,
    OPTION_PROMETHEUS,
    OPTION_PLAIN,
    OPTION_SORT,
    OPTION_GPUS,
    OPTION_CPUSET,
    OPTION_SILENT,
    OPTION_COUNT
};

static const struct option_spec specs[OPTION_COUNT] = {
    [OPTION_NO_CORES] = {"nocores", 0, NULL, "(-nc) hide the CPUs"},
    [OPTION_CORES] = {"yescores", 0, "LIST", "(-yc) show only these CPUs, such as 0,4-7"},
    [OPTION_NO_SOCKETS] = {"nosockets", 0, NULL,
                           "(-ns) hide the sockets, their links and NUMA nodes"},
    [OPTION_NO_SYSTEM] = {"nosystem", 0, NULL, "(-nsys) hide the totals"},
    [OPTION_ITERATIONS] = {"iterations", 0, "[=N]", "(-i) stop after N intervals"},
    [OPTION_CSV] = {"csv", 0, "[=FILE]", "(-csv) pcm's CSV"},
    [OPTION_SEMICOLONS] = {"semicolons", 0, NULL, "CSV as pcm wrote it until 2019"},
    [OPTION_PCM_COLUMNS] = {"pcm-columns", 0, NULL,
                            "only pcm's columns, which need fewer counters"},
    [OPTION_JSON] = {"json", 0, "[=FILE]", "a JSON line for each row"},
    [OPTION_PROMETHEUS] = {"prometheus", 0, "FILE",
                           "keep a file for node_exporter's textfile collector"},
    [OPTION_PLAIN] = {"plain", 0, NULL, "plain blocks, even on a terminal or beside a file"},
    [OPTION_SORT] = {"sort", 0, "COLUMN", "order the CPUs by it, largest first"},
    [OPTION_GPUS] = {"gpus", 0, "IDS", "indices or UUIDs, all (the default), or none"},
    [OPTION_CPUSET] = {"cpuset", 0, NULL, "only the CPUs that this control group may use"},
    [OPTION_SILENT] = {"silent", 0, NULL, "do not say which columns are left out"},
};

static const struct pcm_option {
    const char *name, *long_name; /* each may follow "-", "--" or "/" */
    const char *no_meaning;       /* why it is ignored; NULL if the long name is ours too */
} pcm_options[] = {
    {"h", "help", NULL},
    {"nc", "nocores", NULL},
    {"yc", "yescores", NULL},
    {"ns", "nosockets", NULL},
    {"nsys", "nosystem", NULL},
    {"csv", "csv", NULL},
    {"i", "iterations", NULL},
    {"silent", "silent", NULL},
    {"r", "reset", "the kernel programs the counters, so there is nothing to reset"},
    {"m", "multiple-instances", "any number of monitors can run at once, in the one layout"},
    {"noJKTWA", "noJKTWA", "the kernel deals with the CPU's errata"},
    {"installDriver", "uninstallDriver", "there is no driver"},
    {"color", "no-color", "nothing is coloured"},
    {"die", "die", "dies are added up by socket"},
    {"pid", "pid", "the whole machine is shown; for one program, use flopsight run"},
};

/* Gives the word as options_parse() should see it, or NULL to drop it. */
static const char *translate(const char *word, struct pool *strings)
{
    const char *name = word + (word[0] == '/' ? 1 : strspn(word, "-"));
    AUTO_FREE char *bare = xstrndup(name, strcspn(name, "="));
    for (const struct pcm_option *option = pcm_options;
         name > word && option < pcm_options + COUNT_OF(pcm_options); option++) {
        if (!equals(bare, option->name) && !equals(bare, option->long_name))
            continue;
        if (option->no_meaning) {
            say("%s has no meaning here: %s", word, option->no_meaning);
            return NULL;
        }
        AUTO_FREE char *ours = xasprintf("--%s%s", option->long_name, name + strlen(bare));
        return pool_keep(strings, ours);
    }
    /* As pcm's are, ours may be written with one dash. */
    AUTO_FREE char *doubled = xasprintf("-%s", word);
    return word[0] == '-' && name == word + 1 && *name ? pool_keep(strings, doubled) : word;
}

static bool is_cpu_list(const char *list)
{
    for (char *end; isdigit((unsigned char)*list); list = end + 1) {
        long first = strtol(list, &end, 10), last = first;
        if (*end == '-' && isdigit((unsigned char)end[1]))
            last = strtol(end + 1, &end, 10);
        if (first > last || last >= CPU_LIST_LIMIT || *end != ',')
            return first <= last && last < CPU_LIST_LIMIT && !*end;
    }
    return false;
}

static bool read_timing(struct monitor_options *options, struct option_values *iterations,
                        const char *const *operands)
{
    double delay = 0, count = 0;
    if (operands[0] && (operands[1] || !strchr("0123456789.", operands[0][0]))) {
        say("\"%s\" is not an option or the delay; a program goes after --",
            operands[strchr("0123456789.", operands[0][0]) ? 1 : 0]);
        return false;
    }
    if (!option_number(&(struct option_values){operands[0], .origin = "the delay"}, 0,
                       LONGEST_DELAY, &delay) ||
        (iterations->last && *iterations->last && !option_number(iterations, 0, 1e15, &count)))
        return false;
    if (delay > 0 && delay < SHORTEST_DELAY) {
        say("the delay must be at least %g seconds, not %s", SHORTEST_DELAY, operands[0]);
        return false;
    }
    if (count != floor(count)) {
        say("%s must be a whole number, not %s", iterations->origin, iterations->last);
        return false;
    }
    options->request.interval =
        delay > 0 || options->command ? llround(delay * (double)SECOND) : SECOND;
    options->iterations = (int64_t)count;
    return true;
}

static bool check(const struct monitor_options *options)
{
    int on_standard_output =
        (options->csv && !*options->csv) + (options->json && !*options->json) + options->plain;
    if (options->request.cpus && !is_cpu_list(options->request.cpus))
        say("-yc takes CPU numbers such as 0,4-7, not \"%s\"", options->request.cpus);
    else if (on_standard_output > 1)
        say("only one of -csv, --json and --plain can go to standard output; name a file");
    else if (options->prometheus && !*options->prometheus)
        say("--prometheus needs the name of a file");
    else if (options->command && !options->command[0])
        say("no program follows --");
    else
        return true;
    return false;
}

bool monitor_options_read(struct monitor_options *options, int argc, char **argv)
{
    *options = (struct monitor_options){0};
    int end = 1;
    while (end < argc && !equals(argv[end], "--"))
        end++;
    options->command = end < argc ? argv + end + 1 : NULL;
    AUTO_FREE const char **words = xcalloc(end + 2, sizeof *words);
    int count = 0;
    words[count++] = argv[0];
    for (int i = 1; i < end; i++) {
        bool is_value = equals(words[count - 1], "--prometheus") ||
                        isdigit((unsigned char)argv[i][argv[i][0] != 0]);
        if ((words[count] = is_value ? argv[i] : translate(argv[i], &options->strings)))
            count++;
        else if (ends_with(argv[i], "pid"))
            i++;
    }
    const struct command_spec spec = {"flopsight monitor [DELAY] [options] [-- PROGRAM [ARG...]]",
                                      specs, OPTION_COUNT, false,
                                      options->command ? EXIT_RUN_FAILED : EXIT_USAGE};
    struct option_values values[OPTION_COUNT];
    int first_operand = options_parse(&spec, count, (char **)words, values);

    struct monitor_request *request = &options->request;
    request->cpus = values[OPTION_CORES].last;
    request->gpus = values[OPTION_GPUS].last;
    request->hidden[SCOPE_CPU] = values[OPTION_NO_CORES].last;
    request->hidden[SCOPE_SOCKET] = request->hidden[SCOPE_LINK] = request->hidden[SCOPE_NUMA] =
        values[OPTION_NO_SOCKETS].last;
    request->hidden[SCOPE_SYSTEM] = values[OPTION_NO_SYSTEM].last;
    request->hidden[SCOPE_GPU] = request->gpus && strcasecmp(request->gpus, "none") == 0;
    request->pcm_columns_only = values[OPTION_PCM_COLUMNS].last;
    request->in_cpuset = values[OPTION_CPUSET].last;
    options->semicolons = values[OPTION_SEMICOLONS].last;
    options->csv = values[OPTION_CSV].last ?: options->semicolons ? "" : NULL;
    options->json = values[OPTION_JSON].last;
    options->prometheus = values[OPTION_PROMETHEUS].last;
    options->sort = values[OPTION_SORT].last;
    options->plain = values[OPTION_PLAIN].last;
    options->silent = values[OPTION_SILENT].last;
    bool valid =
        read_timing(options, &values[OPTION_ITERATIONS], words + first_operand) && check(options);
    options_free(&spec, values);
    return valid;
}
