/* Reads GPUPerfAPI's files: definitions of derived counters, and lists of hardware counters. */
#include "metric/definitions.h"

#include <ctype.h>
#include <string.h>

#define INPUT_LIMIT 10000

struct reader {
    struct engine *engine;
    struct metric metric;
    struct place name_place;
    bool taken, has_equation;
    /* The block being read: labels, then counters, then an equation. */
    bool labelled, wanted;
    ARRAY(struct equation_input) inputs;
    struct error *error;
};

/* A counter's name starts with its block and instance. "SQ_CS3" is SQ3 in the mode CS. */
static void declare_counter(struct engine *engine, const char *name, size_t block_length)
{
    if (registry_find(&engine->events, name, NULL))
        return;
    AUTO_FREE char *block = xstrndup(name, block_length);
    AUTO_FREE char *mode = NULL;
    char *stage = strchr(block, '_');
    if (starts_with(block, "SQ")) {
        mode = stage ? xstrndup(stage + 1, 2) : xstrdup("all stages");
        if (stage && strlen(stage) >= 3)
            memmove(stage, stage + 3, strlen(stage + 3) + 1);
    }
    struct event_definition event = {name, .block = block, .mode = mode,
                                     .alone = same_name(block, "GPUTime")};
    engine_add_event(engine, &event);
}

static void add_input(struct reader *reader, const char *name, const char *pattern,
                      size_t block_length)
{
    if (reader->wanted)
        declare_counter(reader->engine, name, block_length);
    ARRAY_PUSH(reader->inputs,
               {engine_keep(reader->engine, name), engine_keep(reader->engine, pattern)});
}

/* "NAME", or "BLOCK*_NAME[0..5]" for six instances. */
static int read_counter(struct reader *reader, struct line *line)
{
    char *range = strchr(line->text, '['), *star = strchr(line->text, '*'), *end = NULL;
    if (!range && !star && !strpbrk(line->text, " \t,")) {
        add_input(reader, line->text, line->text, strcspn(line->text, "_"));
        return 0;
    }
    size_t first = range ? strtoul(range + 1, &end, 10) : 0, last = first;
    if (end && starts_with(end, ".."))
        last = strtoul(end + 2, &end, 10);
    if (!range || !star || star > range || !equals(end, "]") || last < first)
        return place_fail(line->place, reader->error,
                          "expected a hardware counter, as NAME or BLOCK*_NAME[0..5]");
    if (last >= INPUT_LIMIT || reader->inputs.count >= INPUT_LIMIT)
        return place_fail(line->place, reader->error, "more than the limit of %d counters",
                          INPUT_LIMIT);
    *range = '\0';
    for (size_t instance = first; instance <= last; instance++) {
        AUTO_FREE char *name =
            xasprintf("%.*s%zu%s", (int)(star - line->text), line->text, instance, star + 1);
        add_input(reader, name, line->text, strlen(name) - strlen(star + 1));
    }
    return 0;
}

static void read_label(struct reader *reader, const char *label)
{
    const char *api = reader->engine->gpu_api;
    reader->labelled = true;
    if (!reader->taken && (!api || strncasecmp(label + 1, api, strlen(api)) == 0))
        reader->wanted = true;
}

/* Every block's equation is checked, although only one is kept. */
static int read_equation(struct reader *reader, const char *text, struct place place)
{
    struct metric metric = reader->metric;
    struct equation equation = {text, reader->inputs.items, reader->inputs.count, metric.integer};
    size_t fault;
    int result = equation_parse(&equation, &metric.expression, &fault, reader->error);
    bool wanted = reader->wanted;
    reader->inputs.count = 0;
    reader->labelled = reader->wanted = false;
    reader->has_equation = true;
    if (result < 0 || !wanted) {
        ARRAY_FREE(metric.expression.terms);
        return result < 0 ? place_blame(place, fault, reader->error) : 0;
    }
    reader->taken = true;
    metric.formula = text;
    metric.place = place;
    metric.grouping = GROUP_ALWAYS;
    AUTO_FREE char *identity = xasprintf("%s%s", metric.name, metric.description);
    if (!metric.uuid_text)
        metric.uuid_text = identity;
    return engine_add_metric(reader->engine, &metric, reader->error);
}

/* "#Group#text". A chip's override keeps the family's description, and so its UUID. */
static void read_description(struct reader *reader, char *text)
{
    if (reader->metric.uuid_text)
        return;
    char *close = *text == '#' ? strchr(text + 1, '#') : NULL;
    if (close) {
        *close = '\0';
        reader->metric.groups = engine_keep(reader->engine, text + 1);
    }
    reader->metric.description = engine_keep(reader->engine, close ? close + 1 : text);
}

static bool read_usage(struct metric *metric, const char *usage)
{
    static const struct {
        const char *name, *unit;
        enum metric_usage usage;
    } usages[] = {
        {"ratio", "", USAGE_RATIO},         {"percentage", "%", USAGE_PERCENTAGE},
        {"cycles", "cycles", USAGE_CYCLES}, {"milliseconds", "ms", USAGE_TIME},
        {"nanoseconds", "ns", USAGE_TIME},  {"bytes", "B", USAGE_BYTES},
        {"kilobytes", "KiB", USAGE_BYTES},  {"items", "", USAGE_ITEMS},
    };
    for (size_t i = 0; i < COUNT_OF(usages); i++) {
        if (same_name(usage, usages[i].name)) {
            metric->usage = usages[i].usage;
            metric->unit = usages[i].unit;
            return true;
        }
    }
    return false;
}

static int finish_metric(struct reader *reader)
{
    if (reader->metric.name && (!reader->has_equation || reader->labelled))
        return place_fail(reader->name_place, reader->error, "%s has a block with no eqn= line",
                          reader->metric.name);
    return 0;
}

static int read_field(struct reader *reader, struct line *line, char *sign)
{
    *sign = '\0';
    const char *key = trim(line->text);
    char *value = trim(sign + 1);
    struct place place = line_place(line, value);
    if (same_name(key, "name")) {
        int result = *value ? finish_metric(reader) : place_fail(place, reader->error, "no name");
        reader->metric =
            engine_draft_metric(reader->engine, engine_keep(reader->engine, value), NULL);
        reader->name_place = place;
        reader->taken = reader->has_equation = false;
        return result;
    }
    if (!reader->metric.name)
        return place_fail(line->place, reader->error, "expected name= first");
    if (same_name(key, "eqn") && !reader->labelled)
        return place_fail(line->place, reader->error, "expected a label such as [VKGfx11] first");
    if (same_name(key, "eqn"))
        return read_equation(reader, value, place);
    if (same_name(key, "desc")) {
        read_description(reader, value);
    } else if (same_name(key, "type")) {
        reader->metric.integer = same_name(value, "gpa_uint64");
        if (!reader->metric.integer && !same_name(value, "gpa_float64"))
            return place_fail(place, reader->error, "the type must be gpa_float64 or gpa_uint64");
    } else if (same_name(key, "usage")) {
        if (!read_usage(&reader->metric, value))
            return place_fail(place, reader->error, "unknown usage '%s'", value);
    } else if (!same_name(key, "spm") && !same_name(key, "discrete")) {
        return place_fail(line->place, reader->error,
                          "unknown key '%s'; expected name, desc, type, usage or eqn", key);
    }
    return 0;
}

static int read_line(struct reader *reader, struct line *line)
{
    char *comment = strchr(line->text, '#');
    if (comment && strncasecmp(line->text, "desc", 4) != 0) {
        *comment = '\0';
        trim(line->text);
    }
    char *sign = strchr(line->text, '=');
    if (sign)
        return read_field(reader, line, sign);
    if (!reader->metric.name)
        return place_fail(line->place, reader->error, "expected name= first");
    if (*line->text == '[') {
        read_label(reader, line->text);
        return 0;
    }
    if (!reader->labelled)
        return place_fail(line->place, reader->error, "expected a label such as [VKGfx11] first");
    return read_counter(reader, line);
}

int gpa_definitions_load(struct engine *engine, const struct source *source, struct error *error)
{
    struct reader reader = {engine, .error = error};
    AUTO_LINE struct line line = {.source = source};
    int result = 0;
    while (result == 0 && line_next(&line))
        result = read_line(&reader, &line);
    ARRAY_FREE(reader.inputs);
    return result < 0 ? result : finish_metric(&reader);
}

int gpa_names_load(struct engine *engine, const struct source *source, struct error *error)
{
    AUTO_LINE struct line line = {.source = source};
    struct pool names = {0};
    int result = 0;
    while (result == 0 && line_next(&line)) {
        char *name = strchr(line.text, ','), *type = name ? strchr(name + 1, ',') : NULL;
        if (type && isdigit((unsigned char)*line.text)) {
            *type = '\0';
            pool_add(&names, trim(name + 1));
        } else {
            result = place_fail(line.place, error,
                                "expected NAME=EXPR, or GPUPerfAPI's 'index , counter , type'");
        }
    }
    for (size_t i = 0; result == 0 && i < names.strings.count; i++)
        hardware_add_event(engine->hardware, names.strings.items[i]);
    pool_free(&names);
    return result;
}
