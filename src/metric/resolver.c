#include "metric/resolver.h"

#include "base/hash.h"

#include <inttypes.h>
#include <linux/perf_event.h>
#include <string.h>

#define ALIAS_LIMIT 8

/* What the names followed so far have added to the request. */
struct request {
    struct resolver *resolver;
    struct resolution *resolution;
    const char *core;
    /* A PMU must match all of these. */
    const char *patterns[2 * ALIAS_LIMIT + 4];
    size_t pattern_count, depth;
    const char *terms, *modifiers;
    /* The first name that was looked up, and the terms that were written with it. */
    const char *label, *label_terms;
    const struct event_definition *definition;
};

static enum presence resolve(struct request request, const char *written);

#define REFUSE(request, presence, ...)                                                             \
    (error_describe(&(request)->resolution->reason, 0, __VA_ARGS__), presence)

void resolver_free(struct resolver *resolver)
{
    ARRAY_FREE(resolver->counters);
    name_map_free(&resolver->identities);
    pool_free(&resolver->strings);
}

static const char *join(struct resolver *resolver, const char *a, const char *between,
                        const char *b)
{
    AUTO_FREE char *joined = xasprintf("%s%s%s", a, *a && *b ? between : "", b);
    return pool_keep(&resolver->strings, joined);
}

static uint32_t intern(struct resolver *resolver, const char *identity, struct counter counter)
{
    uint32_t number = name_map_get(&resolver->identities, identity);
    if (number)
        return number - 1;
    counter.name = pool_keep(&resolver->strings, counter.name);
    ARRAY_PUSH(resolver->counters, counter);
    name_map_put(&resolver->identities, identity, (uint32_t)resolver->counters.count);
    return (uint32_t)resolver->counters.count - 1;
}

uint32_t resolver_add_named(struct resolver *resolver, const char *name)
{
    return intern(resolver, name, (struct counter){.name = name});
}

bool pmu_name_matches(const char *pattern, const char *pmu)
{
    if (starts_with(pmu, "uncore_") && strncasecmp(pattern, "uncore_", 7) != 0)
        pmu += strlen("uncore_");
    size_t length = strlen(pattern);
    if (strncasecmp(pmu, pattern, length) != 0)
        return false;
    const char *rest = pmu + length;
    return !*rest || (rest[0] == '_' && !rest[1 + strspn(rest + 1, "0123456789")]);
}

static bool pattern_matches(const struct hardware *hardware, const char *pattern, const char *pmu)
{
    return same_name(pattern, "cpu") ? hardware_pmu_is_core(hardware, pmu)
                                     : pmu_name_matches(pattern, pmu);
}

static bool request_allows(const struct request *request, const char *pmu)
{
    const struct hardware *hardware = request->resolver->engine->hardware;
    for (size_t i = 0; i < request->pattern_count; i++)
        if (!pattern_matches(hardware, request->patterns[i], pmu))
            return false;
    return !request->core || equals(request->core, pmu) || !hardware_pmu_is_core(hardware, pmu);
}

static enum presence add_counter(const struct request *request, const char *pmu,
                                 const struct generic_event *generic)
{
    struct resolver *resolver = request->resolver;
    const struct hardware *hardware = resolver->engine->hardware;
    struct counter counter = {
        .pmu = pmu,
        .generic = generic ? pool_keep(&resolver->strings, generic->name) : NULL,
        .definition = request->definition,
    };
    struct error fault;
    if (!hardware->live && starts_with(request->terms, "config="))
        counter.code.config[0] = strtoull(request->terms + strlen("config="), NULL, 16);
    if (hardware->live && event_encode(pmu, hardware_is_hybrid(hardware), generic, request->terms,
                                       request->modifiers, &counter.code, &fault) < 0)
        return request->definition ? REFUSE(request, EVENT_MISSING, "%s cannot be counted here: %s",
                                            request->label, fault.message)
                                   : REFUSE(request, EVENT_UNKNOWN, "%s", fault.message);
    bool implied = hardware_pmu_is_core(hardware, pmu) ? !hardware_is_hybrid(hardware) : !!generic;
    const char *label = join(resolver, request->label, ",", request->label_terms);
    AUTO_FREE char *qualified = xasprintf("%s/%s/%s", pmu, label, request->modifiers);
    counter.name = implied && !*request->label_terms
                       ? join(resolver, label, ":", request->modifiers)
                       : qualified;
    /* Identities ignore letter case, which modifiers do not. */
    AUTO_FREE char *identity = xasprintf("%s/%s,%s/%" PRIx64, pmu, generic ? generic->name : "",
                                         request->terms, hash_string(0, request->modifiers));
    ARRAY_PUSH(request->resolution->counters, intern(resolver, identity, counter));
    return EVENT_PRESENT;
}

/* Adds a counter on every PMU that matches. */
static enum presence add_counters(struct request request, const char *pattern,
                                  const struct generic_event *generic)
{
    struct hardware *hardware = request.resolver->engine->hardware;
    request.patterns[request.pattern_count++] = pattern;
    bool exists = false;
    ARRAY_FOR_EACH(pmu, hardware->pmus.strings)
        exists |= pattern_matches(hardware, pattern, *pmu);
    if (!exists && !same_name(pattern, "cpu") &&
        (!hardware->pmus_known || equals(pattern, "software")))
        hardware_add_pmu(hardware, pattern, false);
    enum presence presence = EVENT_MISSING;
    bool tried = false;
    ARRAY_FOR_EACH(pmu, hardware->pmus.strings) {
        if (request_allows(&request, *pmu) && (!tried || presence == EVENT_PRESENT)) {
            presence = add_counter(&request, *pmu, generic);
            tried = true;
        }
    }
    if (tried)
        return presence;
    if (!hardware->core_pmus.strings.count && starts_with(pattern, "cpu"))
        return REFUSE(&request, EVENT_MISSING,
                      "the kernel offers no CPU counters (no PMU), as in most virtual machines; "
                      "enable the virtual PMU or use a bare-metal node");
    if (exists)
        return REFUSE(&request, EVENT_MISSING, "%s is not an event of the PMU %s", request.label,
                      request.core ? request.core : request.patterns[0]);
    return REFUSE(&request, EVENT_MISSING, "the machine has no PMU named %s", pattern);
}

static enum presence add_named(const struct request *request, const char *name)
{
    struct counter counter = {.name = name, .definition = request->definition};
    ARRAY_PUSH(request->resolution->counters, intern(request->resolver, name, counter));
    return EVENT_PRESENT;
}

static enum presence resolve_definition(struct request request,
                                        const struct event_definition *event)
{
    const struct hardware *hardware = request.resolver->engine->hardware;
    if (event->feature && !hardware_has_feature(hardware, event->feature))
        return REFUSE(&request, EVENT_ABSENT, "the CPU does not have %s", event->feature);
    if (++request.depth > ALIAS_LIMIT)
        return REFUSE(&request, EVENT_UNKNOWN, "the event %s is defined by itself", event->name);
    if (!request.definition)
        request.label = event->name;
    request.definition = event;
    if (event->block) {
        if (equals(hardware->kind, "gpu") && hardware->events.strings.count &&
            !hardware_lists_event(hardware, event->name))
            return REFUSE(&request, EVENT_MISSING, "the GPU has no counter %s", event->name);
        return add_named(&request, event->name);
    }
    if (event->pmu)
        request.patterns[request.pattern_count++] = event->pmu;
    enum presence presence = EVENT_MISSING;
    size_t found = request.resolution->counters.count;
    ARRAY_FOR_EACH(alternative, event->alternatives) {
        presence = resolve(request, *alternative);
        if (presence == EVENT_PRESENT)
            return presence;
        request.resolution->counters.count = found;
    }
    return MAX(presence, EVENT_MISSING);
}

/* The kernel's own names, in sysfs. A core's event hides an uncore one of the same name. */
static enum presence resolve_kernel_name(struct request request, const char *name)
{
    struct hardware *hardware = request.resolver->engine->hardware;
    hardware_read_events(hardware);
    request.terms = join(request.resolver, name, ",", request.terms);
    enum presence presence = EVENT_UNKNOWN;
    const struct pool *lists[] = {&hardware->core_pmus, &hardware->pmus};
    for (size_t i = 0; i < COUNT_OF(lists) && presence == EVENT_UNKNOWN; i++) {
        ARRAY_FOR_EACH(pmu, lists[i]->strings) {
            AUTO_FREE char *listed = xasprintf("%s/%s", *pmu, name);
            if (request_allows(&request, *pmu) && hardware_lists_event(hardware, listed)) {
                enum presence added = add_counter(&request, *pmu, NULL);
                presence = MAX(presence, added);
            }
        }
    }
    return presence;
}

static enum presence resolve_with_libpfm(struct request request, const char *name)
{
    const struct hardware *hardware = request.resolver->engine->hardware;
    struct event_code code;
    if (!hardware->live || !libpfm_encode(name, &code))
        return EVENT_UNKNOWN;
    const char *pattern = code.type == PERF_TYPE_RAW ? "cpu" : NULL;
    uint32_t type;
    ARRAY_FOR_EACH(pmu, hardware->pmus.strings)
        if (pmu_read_type(*pmu, &type) && type == code.type)
            pattern = *pmu;
    if (!pattern)
        return EVENT_UNKNOWN;
    AUTO_FREE char *terms = xasprintf("config=%#" PRIx64 ",config1=%#" PRIx64 ",config2=%#" PRIx64,
                                      code.config[0], code.config[1], code.config[2]);
    request.terms = join(request.resolver, terms, ",", request.terms);
    if (!*request.modifiers && code.exclude_kernel != code.exclude_user)
        request.modifiers = code.exclude_kernel ? "u" : "k";
    return add_counters(request, pattern, NULL);
}

static enum presence resolve_name(struct request request, const char *name)
{
    struct engine *engine = request.resolver->engine;
    if (!request.definition)
        request.label = pool_keep(&request.resolver->strings, name);
    enum presence best = EVENT_UNKNOWN;
    const struct entry *entry = registry_next(&engine->events, name, NULL);
    /* An alternative may be the kernel's event of the same name. */
    if (entry && !(request.definition && same_name(request.definition->name, name))) {
        for (bool first = true; entry; entry = registry_next(&engine->events, name, entry)) {
            enum presence presence =
                first || entry->pmu ? resolve_definition(request, entry->definition) : best;
            best = MAX(best, presence);
            first = false;
        }
        return best;
    }
    struct generic_event generic;
    uint64_t config;
    /* With an uncore PMU, "cycles" is that PMU's own. */
    bool of_cores = !request.pattern_count || starts_with(request.patterns[0], "cpu") ||
                    equals(request.patterns[0], "software") ||
                    hardware_pmu_is_core(engine->hardware, request.patterns[0]);
    if (of_cores && generic_event_find(name, &generic)) {
        request.label = request.definition ? request.label : generic.name;
        if (generic.type == GENERIC_TYPE_TIME)
            return add_named(&request, generic.name);
        return add_counters(request, generic.type == PERF_TYPE_SOFTWARE ? "software" : "cpu",
                            &generic);
    }
    if (event_parse_raw(name, &config)) {
        AUTO_FREE char *term = xasprintf("config=%#" PRIx64, config);
        request.terms = join(request.resolver, term, ",", request.terms);
        return add_counters(request, of_cores ? "cpu" : request.patterns[0], NULL);
    }
    if (hardware_lists_event(engine->hardware, name))
        return add_named(&request, name);
    best = resolve_kernel_name(request, name);
    if (best == EVENT_UNKNOWN && request.pattern_count && !engine->hardware->live &&
        engine->hardware->pmus_known && request.resolution->counters.count == 0) {
        ARRAY_FOR_EACH(pmu, engine->hardware->pmus.strings)
            if (request_allows(&request, *pmu))
                return REFUSE(&request, EVENT_MISSING, "the PMU %s has no event %s", *pmu, name);
    }
    if (best == EVENT_UNKNOWN && request.pattern_count) {
        request.terms = join(request.resolver, name, ",", request.terms);
        return add_counters(request, request.patterns[request.pattern_count - 1], NULL);
    }
    return best == EVENT_UNKNOWN ? resolve_with_libpfm(request, name) : best;
}

/* "PMU/NAME,TERM=1/", "PMU/TERM=1/" or "NAME/TERM=1/". */
static enum presence resolve_terms(struct request request, const char *head, char *terms)
{
    struct resolver *resolver = request.resolver;
    bool head_is_event =
        registry_next(&resolver->engine->events, head, NULL) || generic_event_find(head, NULL);
    const char *name = head_is_event ? head : NULL;
    if (!head_is_event) {
        request.patterns[request.pattern_count++] = head;
        request.core = same_name(head, "cpu") ? request.core : NULL;
        if (terms[strcspn(terms, ",=")] != '=')
            name = strsep(&terms, ",");
    }
    request.terms = join(resolver, terms ? terms : "", ",", request.terms);
    if (!request.definition)
        request.label_terms = request.terms;
    return name ? resolve_name(request, name) : add_counters(request, head, NULL);
}

static bool are_modifiers(const char *text)
{
    return !text[strspn(text, EVENT_MODIFIERS)];
}

static enum presence resolve(struct request request, const char *written)
{
    AUTO_FREE char *name = xstrdup(written);
    char *open = strchr(name, '/'), *suffix = strrchr(name, open ? '/' : ':');
    if (open && (suffix <= open + 1 || open == name))
        return REFUSE(&request, EVENT_UNKNOWN, "'%s' is not of the form PMU/TERMS/", written);
    const char *modifiers = suffix ? suffix + 1 + (suffix[1] == ':') : "";
    if (open && !are_modifiers(modifiers))
        return REFUSE(&request, EVENT_UNKNOWN, "'%s' has a modifier that is not one of %s", written,
                      EVENT_MODIFIERS);
    if (suffix && are_modifiers(modifiers)) {
        request.modifiers = *request.modifiers ? request.modifiers : modifiers;
        *suffix = '\0';
    }
    if (!open)
        return resolve_name(request, name);
    *open = '\0';
    return resolve_terms(request, name, open + 1);
}

void resolve_event(struct resolver *resolver, const char *name, const char *core,
                   struct resolution *resolution)
{
    *resolution = (struct resolution){0};
    struct request request = {resolver,    resolution,       core, .terms = "", .modifiers = "",
                              .label = "", .label_terms = ""};
    resolution->presence = resolve(request, name);
    if (resolution->presence == EVENT_UNKNOWN && !resolution->reason.message[0]) {
        AUTO_TEXT struct text hint = {0};
        engine_suggest(resolver->engine, name, false, &hint);
        error_describe(&resolution->reason, 0, "no metric or event is named '%.200s'%s", name,
                       text_string(&hint));
    }
}
