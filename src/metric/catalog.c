/* Reads the catalog's files for one model. docs/metrics.md describes their format. */
#include "metric/definitions.h"

#include "metric/json.h"

#include <fnmatch.h>
#include <string.h>

#define INCLUDE_LIMIT 16

struct reader {
    struct engine *engine;
    const char *folder;
    const char *pmu; /* the kind of core that the file is read for, or NULL */
    int depth;
    struct place place;
    /* The placeholders' present values, while a metric with "each" is expanded. */
    json_t *values;
    struct error *error;
};

static int read_named_file(struct reader reader, const char *name);

static int refuse(const struct reader *reader, const char *what, const char *cause)
{
    return error_set(reader->error, EINVAL, "%s: in %s: %s", reader->place.source->path, what,
                     cause);
}

/* Replaces each "{key}". The engine keeps the result. */
static const char *expand(const struct reader *reader, const char *template)
{
    if (!template || !strchr(template, '{'))
        return template;
    AUTO_TEXT struct text text = {0};
    for (const char *open; (open = strchr(template, '{')) && strchr(open, '}');) {
        AUTO_FREE char *key = xstrndup(open + 1, strcspn(open + 1, "}"));
        const char *value = json_text(reader->values, key), *after = open + strlen(key) + 2;
        text_append_bytes(&text, template, (value ? open : after) - template);
        text_append(&text, value ? value : "");
        template = after;
    }
    text_append(&text, template);
    return engine_keep(reader->engine, text_string(&text));
}

static int read_metric(const struct reader *reader, const char *name, json_t *entry)
{
    struct metric draft = engine_draft_metric(reader->engine, expand(reader, name), reader->pmu);
    const char *usage = NULL, *type = NULL;
    json_t *each;
    json_error_t fault;
    draft.formula = json_string_value(entry);
    if (!draft.formula &&
        json_unpack_ex(entry, &fault, 0,
                       "{s?s, s?s, s?s, s?s, s?s, s?s, s?s, s?s, s?s, s?s, s?o !}", "formula",
                       &draft.formula, "description", &draft.description, "groups", &draft.groups,
                       "unit", &draft.unit, "usage", &usage, "type", &type, "absent", &draft.absent,
                       "unavailable", &draft.unavailable, "estimate", &draft.estimate, "threshold",
                       &draft.threshold, "each", &each) < 0)
        return refuse(reader, name, fault.text);
    if (!!draft.formula + !!draft.absent + !!draft.unavailable != 1)
        return refuse(reader, name, "expected one of formula, absent and unavailable");
    if (usage && !metric_usage_parse(usage, &draft.usage))
        return refuse(reader, name, "unknown usage");
    if (type && !equals(type, "integer") && !equals(type, "real"))
        return refuse(reader, name, "the type must be integer or real");
    draft.integer = type ? equals(type, "integer") : draft.integer;
    const char *written = draft.formula ? strstr(reader->place.source->text, draft.formula) : NULL;
    draft.place = draft.threshold_place = reader->place;
    draft.place.offset = written ? written - reader->place.source->text : 0;
    const char **texts[] = {&draft.formula, &draft.description, &draft.groups,
                            &draft.absent,  &draft.unavailable, &draft.estimate};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = expand(reader, *texts[i]);
    return engine_add_metric(reader->engine, &draft, reader->error);
}

/* Defines the metric for every combination of the values from that key of "each" on. */
static int read_combinations(const struct reader *reader, const char *name, json_t *entry,
                             void *key)
{
    if (!key)
        return read_metric(reader, name, entry);
    json_t *value;
    JSON_FOR_EACH(value, json_object_iter_value(key)) {
        json_object_set(reader->values, json_object_iter_key(key), value);
        int result = read_combinations(reader, name, entry,
                                       json_object_iter_next(json_object_get(entry, "each"), key));
        if (result < 0)
            return result;
    }
    return 0;
}

static uint32_t counter_bits(json_t *numbers)
{
    uint32_t bits = 0;
    json_t *number;
    JSON_FOR_EACH(number, numbers)
        bits |= 1U << (json_integer_value(number) & 31);
    return bits;
}

static int read_event(const struct reader *reader, const char *name, json_t *entry)
{
    struct event_definition event = {name, .pmu = reader->pmu};
    json_t *code = NULL, *alternative;
    int alone = false;
    json_error_t fault;
    if (json_unpack_ex(entry, &fault, 0, "{s?o, s?s, s?s, s?s, s?s, s?s, s?s, s?b !}", "code",
                       &code, "description", &event.description, "needs", &event.feature, "block",
                       &event.block, "mode", &event.mode, "only_if", &event.only_if, "role",
                       &event.role, "alone", &alone) < 0)
        return refuse(reader, name, fault.text);
    event.alone = alone;
    if (json_is_string(code))
        ARRAY_PUSH(event.alternatives, json_string_value(code));
    JSON_FOR_EACH(alternative, code)
        if (json_is_string(alternative))
            ARRAY_PUSH(event.alternatives, json_string_value(alternative));
    if (!event.alternatives.count && !event.block)
        return refuse(reader, name, "expected a code or a block");
    engine_add_event(reader->engine, &event);
    return 0;
}

static int read_rule(const struct reader *reader, json_t *entry)
{
    struct counter_rule rule = {reader->pmu, .fixed = -1};
    const char *mask = "0xff";
    json_t *events, *counters = NULL, *event;
    int paired = false;
    json_error_t fault;
    if (json_unpack_ex(entry, &fault, 0, "{s:o, s?s, s?o, s?i, s?b, s?s !}", "events", &events,
                       "mask", &mask, "counters", &counters, "fixed", &rule.fixed, "paired",
                       &paired, "leader", &rule.leader) < 0)
        return refuse(reader, "a rule", fault.text);
    rule.mask = strtoull(mask, NULL, 16);
    rule.restricts = counters;
    rule.counters = counter_bits(counters);
    rule.paired = paired;
    rule.leader = engine_keep(reader->engine, rule.leader);
    JSON_FOR_EACH(event, events) {
        const char *text = json_string_value(event);
        if (!text)
            return refuse(reader, "a rule", "expected events such as \"0xd0-0xdf\" or \"cycles\"");
        char *end;
        rule.generic = starts_with(text, "0x") ? NULL : engine_keep(reader->engine, text);
        rule.first = strtoull(text, &end, 16);
        rule.last = *end == '-' ? strtoull(end + 1, NULL, 16) : rule.first;
        ARRAY_PUSH(reader->engine->rules, rule);
    }
    return 0;
}

/* A number, or [without SMT, with SMT]. */
static int read_block(const struct reader *reader, const char *name, json_t *limit)
{
    int alone = (int)json_integer_value(limit), shared = alone;
    if ((!json_is_integer(limit) && json_unpack(limit, "[ii!]", &alone, &shared) < 0) ||
        MIN(alone, shared) < 1)
        return refuse(reader, name, "expected a number of counters, or two");
    name = reader->pmu && equals(name, "cpu") ? reader->pmu : name;
    ARRAY_PUSH(reader->engine->blocks, {engine_keep(reader->engine, name), alone, shared});
    return 0;
}

static int read_constant(const struct reader *reader, const char *name, json_t *value)
{
    if (!json_is_number(value))
        return refuse(reader, name, "expected a number");
    hardware_suggest_constant(reader->engine->hardware, name, json_number_value(value));
    return 0;
}

static int read_set(const struct reader *reader, const char *name, json_t *entry)
{
    struct set set = {.name = name};
    json_error_t fault;
    if (json_unpack_ex(entry, &fault, 0, "{s?s, s?s !}", "description", &set.description, "members",
                       &set.members) < 0)
        return refuse(reader, name, fault.text);
    engine_add_set(reader->engine, set);
    return 0;
}

static int read_metrics(const struct reader *reader, const char *name, json_t *entry)
{
    return read_combinations(reader, name, entry, json_object_iter(json_object_get(entry, "each")));
}

static int read_sections(const struct reader *reader, json_t *root)
{
    static const struct {
        const char *name;
        int (*read)(const struct reader *reader, const char *name, json_t *entry);
    } sections[] = {
        {"counters", read_block},
        {"events", read_event},
        {"sets", read_set},
        {"metrics", read_metrics},
    };
    const char *name;
    json_t *entry;
    /* The first value of a constant holds: the machine's, then the model's, then its family's. */
    json_object_foreach(json_object_get(root, "constants"), name, entry)
        if (read_constant(reader, name, entry) < 0)
            return -EINVAL;
    JSON_FOR_EACH(entry, json_object_get(root, "include"))
        if (read_named_file(*reader, json_string_value(entry)) < 0)
            return -EINVAL;
    JSON_FOR_EACH(entry, json_object_get(root, "rules"))
        if (read_rule(reader, entry) < 0)
            return -EINVAL;
    size_t known = !!json_object_get(root, "include") + !!json_object_get(root, "rules") +
                   !!json_object_get(root, "about") + !!json_object_get(root, "constants");
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        json_t *section = json_object_get(root, sections[i].name);
        known += json_is_object(section);
        json_object_foreach(section, name, entry)
            if (sections[i].read(reader, name, entry) < 0)
                return -EINVAL;
    }
    if (known != json_object_size(root))
        return refuse(reader, "the top level",
                      "expected only about, include, counters, rules, constants, events, sets "
                      "and metrics");
    return 0;
}

static int parse_file(struct reader *reader, const char *name, json_t **root)
{
    AUTO_FREE char *path = xasprintf("%s/%s.json", reader->folder, name);
    AUTO_SOURCE struct source read = {0};
    int result = source_read(path, &read, reader->error);
    if (result < 0)
        return result;
    struct source *source = engine_keep_source(reader->engine, &read);
    reader->place = (struct place){source, 0};
    return source_parse_json(source, root, reader->error);
}

/* "name", or "cpu_core:name" to read it for one kind of core. */
static int read_named_file(struct reader reader, const char *name)
{
    if (!name || ++reader.depth > INCLUDE_LIMIT)
        return refuse(&reader, "its list of files", "expected names of files that do not loop");
    const char *colon = strchr(name, ':');
    if (colon) {
        AUTO_FREE char *pmu = xstrndup(name, colon - name);
        reader.pmu = engine_keep(reader.engine, pmu);
        if (!reader.engine->hardware->pmus_known)
            hardware_add_pmu(reader.engine->hardware, pmu, true);
    }
    AUTO_JSON json_t *root = NULL;
    int result = parse_file(&reader, colon ? colon + 1 : name, &root);
    return result < 0 ? result : read_sections(&reader, root);
}

static bool model_matches(const struct hardware *hardware, json_t *model)
{
    const char *pmu = json_text(model, "pmu");
    if (pmu && hardware->pmus_known && !hardware_pmu_is_core(hardware, pmu))
        return false;
    const char *ids = json_text(model, "ids");
    return ids && fnmatch(ids, hardware->id, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

int engine_load_catalog_folder(struct engine *engine, const char *folder, struct error *error)
{
    AUTO_JSON json_t *values = json_object();
    AUTO_JSON json_t *index = NULL;
    struct reader reader = {engine, folder, .values = values, .error = error};
    int result = parse_file(&reader, "index", &index);
    json_t *model, *file;
    JSON_FOR_EACH(model, json_object_get(index, "models"))
        if (model_matches(engine->hardware, model))
            break;
    engine->model = engine->model ?: engine_keep(engine, json_text(model, "name"));
    json_t *lists[] = {json_object_get(index, "common"), json_object_get(model, "files")};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        JSON_FOR_EACH(file, lists[i])
            if (result == 0)
                result = read_named_file(reader, json_string_value(file));
    return result;
}

int catalog_load(struct engine *engine, const char *catalog, struct error *error)
{
    AUTO_FREE char *folder = xasprintf("%s/%s", catalog, engine->hardware->kind);
    return engine_load_catalog_folder(engine, folder, error);
}
