/* Takes the user's definitions: tells the kinds of file apart, and reads NAME=EXPR. */
#include "metric/definitions.h"

#include <string.h>
#include <sys/stat.h>

static bool divides(const char *formula)
{
    return strchr(formula, '/') || strstr(formula, "d_ratio");
}

static int define(struct engine *engine, const char *definition, struct place place,
                  const struct metric *details, bool typed, struct error *error)
{
    const char *sign = strchr(definition, '=');
    if (!sign)
        return place_fail(place, error, "expected NAME=EXPR, but there is no '='");
    AUTO_FREE char *copy = xstrndup(definition, sign - definition);
    const char *name = trim(copy);
    size_t valid =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-");
    if (!*name || name[valid]) {
        place.offset += name - copy + valid;
        return place_fail(place, error,
                          "expected a name of letters, digits, '_', '.' and '-' before the '='");
    }
    struct metric draft = engine_draft_metric(engine, name, NULL);
    draft.formula = sign + 1 + strspn(sign + 1, " \t");
    draft.place = (struct place){place.source, place.offset + (draft.formula - definition)};
    if (!registry_find(&engine->metrics, name, NULL))
        draft.usage = divides(draft.formula) ? USAGE_RATIO : USAGE_ITEMS;
    draft.description = details->description ? details->description : draft.description;
    draft.groups = details->groups ? details->groups : draft.groups;
    draft.unit = details->unit ? details->unit : draft.unit;
    draft.usage = typed ? details->usage : draft.usage;
    draft.integer = typed ? details->integer : draft.integer;
    return engine_add_metric(engine, &draft, error);
}

static int load_lines(struct engine *engine, const struct source *source, struct error *error)
{
    AUTO_LINE struct line line = {.source = source};
    int result = 0;
    while (result == 0 && line_next(&line)) {
        /* A constant's '#' has its name straight after it. */
        char *comment = strstr(line.text, "# ");
        if (comment)
            *comment = '\0';
        result = define(engine, trim(line.text), line.place, &(struct metric){0}, false, error);
    }
    return result;
}

static bool has_equation(const struct source *source)
{
    AUTO_LINE struct line line = {.source = source};
    while (line_next(&line)) {
        line.text[strcspn(line.text, "=")] = '\0';
        if (same_name(trim(line.text), "eqn") || *line.text == '[')
            return true;
    }
    return false;
}

static int load_file(struct engine *engine, const char *path, struct error *error)
{
    AUTO_SOURCE struct source read = {0};
    int result = source_read(path, &read, error);
    if (result < 0)
        return result;
    struct source *source = engine_keep_source(engine, &read);
    AUTO_LINE struct line first = {.source = source};
    if (!line_next(&first))
        return error_set(error, EINVAL, "%s has no definitions", path);
    if (strchr("[{", *first.text) || ends_with(path, ".json"))
        return perf_file_load(engine, source, error);
    if (strchr(first.text, ',') && !strchr(first.text, '='))
        return gpa_names_load(engine, source, error);
    if (has_equation(source))
        return gpa_definitions_load(engine, source, error);
    return load_lines(engine, source, error);
}

static int load_folder(struct engine *engine, const char *folder, struct error *error)
{
    struct pool paths = {0};
    list_json_files(folder, &paths);
    int result =
        paths.strings.count ? 0 : error_set(error, ENOENT, "%s has no .json files", folder);
    for (size_t i = 0; result == 0 && i < paths.strings.count; i++)
        result = load_file(engine, paths.strings.items[i], error);
    pool_free(&paths);
    return result;
}

static int commit(struct engine *engine, struct checkpoint before, int result, struct error *error)
{
    if (result == 0)
        result = engine_check_cycles(engine, before.metrics, error);
    if (result < 0)
        engine_roll_back(engine, before);
    return result;
}

int engine_load(struct engine *engine, const char *path, struct error *error)
{
    struct checkpoint before = engine_checkpoint(engine);
    struct stat status;
    bool folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    return commit(engine, before, (folder ? load_folder : load_file)(engine, path, error), error);
}

int engine_define_in_detail(struct engine *engine, const char *definition,
                            const struct metric *details, bool typed, struct error *error)
{
    struct checkpoint before = engine_checkpoint(engine);
    struct place place = {
        .source = engine_keep_source(engine, &(struct source){.text = xstrdup(definition)})};
    return commit(engine, before, define(engine, definition, place, details, typed, error), error);
}

int engine_define(struct engine *engine, const char *definition, struct error *error)
{
    return engine_define_in_detail(engine, definition, &(struct metric){0}, false, error);
}
