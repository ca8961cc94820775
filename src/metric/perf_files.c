/* Reads the JSON files of perf's pmu-events tree: metrics, events, groups and counter counts. */
#include "metric/definitions.h"

#include "host/cpu.h"
#include "metric/json.h"
#include "metric/number.h"

#include <string.h>

/* "arm64/arm/neoverse-n2-v2/x.json" finds the standard definitions two folders up. */
#define STANDARD_SEARCH_LEVELS 3

struct reader {
    struct engine *engine;
    const struct source *source;
    /* The architecture's definitions by lower-case name, from the folders searched so far. */
    json_t *standard;
    int levels_searched;
    struct place formula, threshold, standard_name, event_name;
    struct error *error;
};

static json_t *member(json_t *object, const char *key)
{
    const char *name;
    json_t *value = json_object_get(object, key);
    if (value)
        return value;
    json_object_foreach(object, name, value)
        if (same_name(name, key))
            return value;
    return NULL;
}

static const char *field(json_t *entry, const char *key)
{
    const char *value = json_string_value(member(entry, key));
    return value && *value ? value : NULL;
}

static const char *description_of(json_t *entry)
{
    const char *brief = field(entry, "BriefDescription");
    return brief ? brief : field(entry, "PublicDescription");
}

/* The name of the PMUs, less the "uncore_" and "_N" that sysfs may add; NULL for the cores. */
static const char *pmu_of(struct engine *engine, json_t *entry)
{
    static const char *const renamed[][2] = {
        {"CBO", "cbox"},   {"SBO", "sbox"},     {"QPI LL", "qpi"},      {"UPI LL", "upi"},
        {"iMPH-U", "arb"}, {"L3PMC", "amd_l3"}, {"DFPMC", "amd_df"},    {"UMCPMC", "amd_umc"},
        {"core", NULL},    {"cpu", NULL},       {"default_core", NULL},
    };
    const char *unit = field(entry, "Unit");
    if (!unit)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(renamed); i++)
        if (same_name(unit, renamed[i][0]))
            return renamed[i][1];
    AUTO_FREE char *lower = lower_case(unit);
    return engine_keep(engine, lower);
}

static void search_standard_folder(struct reader *reader)
{
    AUTO_TEXT struct text folder = {0};
    const char *path = reader->source->path;
    text_append_bytes(&folder, path, base_name(path) - path);
    text_append(&folder, ".");
    /* Own folder last: its other files usually hold references, not definitions. */
    int level = ++reader->levels_searched % (STANDARD_SEARCH_LEVELS + 1);
    while (level--)
        text_append(&folder, "/..");
    struct pool paths = {0};
    list_json_files(text_string(&folder), &paths);
    ARRAY_FOR_EACH(file, paths.strings) {
        AUTO_SOURCE struct source source = {0};
        AUTO_JSON json_t *root = NULL;
        json_t *entry;
        if (source_read(*file, &source, NULL) < 0 || source_parse_json(&source, &root, NULL) < 0)
            continue;
        JSON_FOR_EACH(entry, root) {
            const char *name =
                field(entry, member(entry, "EventName") ? "EventName" : "MetricName");
            AUTO_FREE char *key = name ? lower_case(name) : NULL;
            if (key && !json_object_get(reader->standard, key))
                json_object_set(reader->standard, key, entry);
        }
    }
    pool_free(&paths);
}

static int fill_from_standard(struct reader *reader, json_t *entry, const char *name)
{
    AUTO_FREE char *key = lower_case(name);
    while (!json_object_get(reader->standard, key)) {
        if (reader->levels_searched > STANDARD_SEARCH_LEVELS)
            return place_fail(reader->standard_name, reader->error,
                              "no .json file in this folder or the %d above it defines the "
                              "ArchStdEvent %s",
                              STANDARD_SEARCH_LEVELS, name);
        search_standard_folder(reader);
    }
    json_object_update_missing(entry, json_object_get(reader->standard, key));
    return 0;
}

static int read_constraint(struct reader *reader, const char *name, enum metric_grouping *grouping)
{
    static const struct {
        const char *name;
        enum metric_grouping grouping;
    } constraints[] = {
        {NULL, GROUP_ALWAYS},
        {"NO_GROUP_EVENTS", GROUP_NEVER},
        {"NO_GROUP_EVENTS_NMI", GROUP_WITHOUT_WATCHDOG},
        {"NO_NMI_WATCHDOG", GROUP_WITHOUT_WATCHDOG},
        {"NO_THRESHOLD_AND_NMI", GROUP_WITHOUT_WATCHDOG},
        {"NO_GROUP_EVENTS_SMT", GROUP_WITHOUT_SMT},
    };
    for (size_t i = 0; i < COUNT_OF(constraints); i++) {
        if (same_name(name, constraints[i].name)) {
            *grouping = constraints[i].grouping;
            return 0;
        }
    }
    return place_fail(reader->formula, reader->error, "unknown MetricConstraint '%s'", name);
}

static int read_metric(struct reader *reader, json_t *entry)
{
    const char *name = field(entry, "MetricName"), *scale = field(entry, "ScaleUnit");
    name = name ? name : field(entry, "EventName");
    if (!name)
        return place_fail(reader->formula, reader->error, "this MetricExpr has no MetricName");
    /* An uncore metric's Unit says nothing that its events do not. */
    const char *pmu = pmu_of(reader->engine, entry);
    struct metric draft =
        engine_draft_metric(reader->engine, name, pmu && starts_with(pmu, "cpu_") ? pmu : NULL);
    draft.formula = field(entry, "MetricExpr");
    if (!draft.formula)
        return place_fail(reader->formula, reader->error,
                          "the metric %s needs a MetricExpr that is a string", name);
    draft.place = reader->formula;
    draft.threshold = field(entry, "MetricThreshold");
    draft.threshold_place = reader->threshold;
    if (description_of(entry))
        draft.description = description_of(entry);
    if (field(entry, "MetricGroup"))
        draft.groups = field(entry, "MetricGroup");
    if (scale) {
        draft.scale = parse_real(scale, &draft.unit);
        draft.scale = draft.unit == scale ? 1 : draft.scale;
        draft.unit += strspn(draft.unit, " ");
        bool percentage = *draft.unit == '%' || starts_with(draft.unit, "percent");
        draft.usage = percentage               ? USAGE_PERCENTAGE
                      : ends_with(scale, "/s") ? USAGE_RATE
                                               : USAGE_RATIO;
    }
    int result = read_constraint(reader, field(entry, "MetricConstraint"), &draft.grouping);
    return result < 0 ? result : engine_add_metric(reader->engine, &draft, reader->error);
}

/* Of a list such as "0xB7, 0xBB" the first is taken, as perf does. An absent field is 0. */
static int read_number(struct reader *reader, json_t *entry, const char *key, uint64_t *value)
{
    const char *text = field(entry, key);
    char *end = NULL;
    *value = text ? strtoull(text, &end, strpbrk(text, "xX") ? 16 : 10)
                  : (uint64_t)json_integer_value(member(entry, key));
    if (text && (end == text || !strchr(", ", *end)))
        return place_fail(reader->event_name, reader->error, "the %s '%s' is not a number", key,
                          text);
    return 0;
}

/* Intel's tables give the fixed counters' events no codes that general counters would take. */
static const char *fixed_counter_terms(const char *name)
{
    static const char *const fixed[][2] = {
        {"inst_retired.any", "event=0xc0"},
        {"cpu_clk_unhalted.thread", "event=0x3c"},
        {"cpu_clk_unhalted.core", "event=0x3c"},
        {"cpu_clk_unhalted.thread_any", "event=0x3c,any=1"},
    };
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        if (same_name(name, fixed[i][0]))
            return fixed[i][1];
    return NULL;
}

static int read_terms(struct reader *reader, json_t *entry, struct text *terms)
{
    static const char *const fields[][2] = {
        {"UMask", "umask"},           {"CounterMask", "cmask"},       {"Invert", "inv"},
        {"EdgeDetect", "edge"},       {"AnyThread", "any"},           {"PortMask", "ch_mask"},
        {"FCMask", "fc_mask"},        {"RdWrMask", "rdwrmask"},       {"SliceId", "sliceid"},
        {"EnAllCores", "enallcores"}, {"EnAllSlices", "enallslices"}, {"ThreadMask", "threadmask"},
        {"NodeType", "type"},         {"ConfigCode", "config"},       {"EventidCode", "eventid"},
    };
    uint64_t code, extension, address, value;
    if (read_number(reader, entry, "EventCode", &code) < 0 ||
        read_number(reader, entry, "ExtSel", &extension) < 0 ||
        read_number(reader, entry, "MSRIndex", &address) < 0 ||
        read_number(reader, entry, "MSRValue", &value) < 0)
        return -EINVAL;
    code |= extension << 8;
    text_printf(terms, "%s=%#llx", code ? "event" : "config", (unsigned long long)code);
    if (address)
        text_printf(terms, ",%s=%#llx",
                    address == 0x3f6   ? "ldlat"
                    : address == 0x3f7 ? "frontend"
                                       : "offcore_rsp",
                    (unsigned long long)value);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (read_number(reader, entry, fields[i][0], &value) < 0)
            return -EINVAL;
        if (value)
            text_printf(terms, ",%s=%#llx", fields[i][1], (unsigned long long)value);
    }
    if (field(entry, "Filter"))
        text_printf(terms, ",%s", field(entry, "Filter"));
    return 0;
}

static int read_event(struct reader *reader, json_t *entry, const char *name)
{
    AUTO_TEXT struct text terms = {0};
    if (fixed_counter_terms(name))
        text_append(&terms, fixed_counter_terms(name));
    else if (read_terms(reader, entry, &terms) < 0)
        return -EINVAL;
    struct event_definition event = {name, description_of(entry),
                                     .pmu = pmu_of(reader->engine, entry)};
    const char *counters = field(entry, "Counter");
    for (int counter = -1; counters && (counter = cpu_list_next(counters, counter)) >= 0;)
        event.counters |= counter < 32 ? 1U << counter : 0;
    AUTO_FREE char *code = xasprintf("%s/%s/", event.pmu ? event.pmu : "cpu", text_string(&terms));
    ARRAY_PUSH(event.alternatives, code);
    engine_add_event(reader->engine, &event);
    return 0;
}

static int read_counter_count(struct reader *reader, json_t *entry)
{
    const char *pmu = pmu_of(reader->engine, entry);
    uint64_t count;
    int result = read_number(reader, entry, "CountersNumGeneric", &count);
    /* For a core that it knows the catalog is better informed: it allows for SMT. */
    bool known = reader->engine->model && (!pmu || starts_with(pmu, "cpu_"));
    if (result == 0 && count && count <= 32 && !known)
        ARRAY_PUSH(reader->engine->blocks, {pmu ? pmu : "cpu", (int)count, (int)count});
    return result;
}

static void follow(struct place *place, json_t *entry, const char *key)
{
    if (member(entry, key))
        place_seek_key(place, key);
}

static int read_entry(struct reader *reader, json_t *entry, size_t index)
{
    follow(&reader->formula, entry, "MetricExpr");
    follow(&reader->threshold, entry, "MetricThreshold");
    follow(&reader->standard_name, entry, "ArchStdEvent");
    follow(&reader->event_name, entry, "EventName");
    const char *standard = field(entry, "ArchStdEvent");
    if (standard && fill_from_standard(reader, entry, standard) < 0)
        return -EINVAL;
    int result = 0;
    bool is_metric = member(entry, "MetricExpr"), is_event = field(entry, "EventName");
    if (is_event && (!is_metric || member(entry, "EventCode")))
        result = read_event(reader, entry, field(entry, "EventName"));
    if (is_metric && result == 0)
        result = read_metric(reader, entry);
    if (is_metric || is_event)
        return result;
    if (member(entry, "CountersNumGeneric"))
        return read_counter_count(reader, entry);
    const char *name = field(entry, "MetricName");
    return error_set(reader->error, EINVAL, "%s: entry %zu%s%s has no MetricExpr and no EventName",
                     reader->source->path, index + 1, name ? ", " : "", name ? name : "");
}

/* metricgroups.json: the name and the description of each group. */
static int read_groups(struct reader *reader, json_t *groups)
{
    const char *name;
    json_t *description;
    json_object_foreach(groups, name, description) {
        if (!json_is_string(description)) {
            place_seek_key(&reader->formula, name);
            return place_fail(reader->formula, reader->error,
                              "expected perf's array of metrics or events, or its object of "
                              "group descriptions");
        }
        engine_add_set(reader->engine, (struct set){name, json_string_value(description), NULL});
    }
    return 0;
}

int perf_file_load(struct engine *engine, struct source *source, struct error *error)
{
    AUTO_JSON json_t *root = NULL;
    AUTO_JSON json_t *standard = json_object();
    int result = source_parse_json(source, &root, error);
    if (result < 0)
        return result;
    struct place start = {source, 0};
    struct reader reader = {engine, source, standard, 0, start, start, start, start, error};
    if (member(root, "MetricExpr") || member(root, "EventName"))
        return read_entry(&reader, root, 0);
    /* Intel's own event files wrap the same entries in an object. */
    json_t *entries = json_is_array(member(root, "Events")) ? member(root, "Events") : root;
    if (json_is_object(entries))
        return read_groups(&reader, root);
    for (size_t i = 0; result == 0 && i < json_array_size(entries); i++)
        result = read_entry(&reader, json_array_get(entries, i), i);
    return result;
}
