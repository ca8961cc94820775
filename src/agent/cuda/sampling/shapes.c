#include "agent/cuda/sampling/shapes.h"

#include "base/hash.h"

#include <string.h>

/* Past these, launches are told apart by their kernel alone, and then not at all. */
#define DETAILED_SHAPE_LIMIT (GPU_SHAPE_LIMIT / 2)
#define FUNCTION_LIMIT (GPU_SHAPE_LIMIT / 4)
#define GRAPH_LIMIT 1024
/* After this many tries to find the words that matter, arguments are ignored. */
#define OVERFLOW_LIMIT 3

static bool communicates(const char *name)
{
    static const char *const words[] = {"nccl",       "nvshmem",      "mscclpp",     "allreduce",
                                        "all_reduce", "all_gather",   "allgather",   "alltoall",
                                        "all_to_all", "cross_device", "userbuffers", "deep_ep"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasestr(name, words[i]))
            return true;
    return false;
}

static struct function *add_function(struct shapes *shapes, uint64_t key, const char *name)
{
    struct function *function = NEW(struct function);
    function->name = xstrndup(name, GPU_TEXT_LIMIT - 1);
    function->communicates = communicates(name);
    map_put_pointer(&shapes->functions, key, function);
    return function;
}

struct function *shapes_function(struct shapes *shapes, const char *name)
{
    uint64_t key = hash_string(0, name);
    struct function *function = map_get_pointer(&shapes->functions, key);
    if (function || shapes->functions.count < FUNCTION_LIMIT)
        return function ?: add_function(shapes, key, name);
    function = map_get_pointer(&shapes->functions, 0) ?: add_function(shapes, 0, "(other kernels)");
    /* Some of them may, and their parameters differ. */
    function->communicates = function->parameters_known = true;
    return function;
}

static uint64_t key_of(const void *owner, const struct gpu_geometry *geometry)
{
    uint64_t key = (uintptr_t)owner;
    for (int i = 0; i < 3; i++)
        key = hash_mix(key) ^ map_pair(geometry->grid[i], geometry->block[i]);
    return key;
}

static struct family *family_of(struct shapes *shapes, struct function *function,
                                const struct gpu_geometry *geometry)
{
    uint64_t key = key_of(function, geometry);
    struct family *family = map_get_pointer(&shapes->families, key);
    if (family)
        return family;
    if (shapes->all.count >= DETAILED_SHAPE_LIMIT && geometry->grid[0])
        return family_of(shapes, function, &(struct gpu_geometry){0});
    family = NEW(struct family);
    family->function = function;
    family->geometry = *geometry;
    map_put_pointer(&shapes->families, key, family);
    return family;
}

static struct shape *add_shape(struct shapes *shapes, struct family *family)
{
    struct shape *shape = *ARRAY_PUSH(shapes->all, NEW(struct shape));
    shape->description = (struct gpu_shape){.number = (uint32_t)shapes->all.count,
                                            .is_graph = family->function->is_graph,
                                            .geometry = family->geometry};
    shape->family = family;
    shape->mixed = !family->geometry.grid[0] && !family->function->is_graph;
    return shape;
}

static struct shape *rest_of(struct shapes *shapes, struct family *family)
{
    return family->rest = family->rest ?: add_shape(shapes, family);
}

/* By its upper half, where Linux maps memory on x86-64 and on arm64. Others are learnt. */
static bool is_pointer(uint32_t upper)
{
    return upper >> 12 == 0x7 || upper >> 12 == 0xf;
}

/* Clears the words that say nothing of the work, and hashes the others. */
static uint64_t hash_arguments(const struct family *family, uint32_t *words, size_t count)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i += 2) {
        uint32_t kept = is_pointer(words[i + 1]) ? 0 : UINT32_MAX;
        words[i] &= family->heeded ? kept & family->heeded[i] : kept;
        words[i + 1] &= family->heeded ? kept & family->heeded[i + 1] : kept;
        hash = (hash << 23 | hash >> 41) + map_pair(words[i], words[i + 1]) * 0x9e3779b97f4a7c15;
    }
    return hash;
}

static uint32_t distinct_values(const struct family *family, size_t word)
{
    uint32_t distinct = 0;
    for (uint32_t i = 0; i < family->variant_count; i++) {
        uint32_t first = 0;
        while (family->variants[first].words[word] != family->variants[i].words[word])
            first++;
        distinct += first == i;
    }
    return distinct;
}

static void forget_variants(struct family *family)
{
    while (family->variant_count)
        free(family->variants[--family->variant_count].words);
}

/* A step number, a random seed or unset padding would make each launch a shape of its own. */
static void ignore_restless_words(struct family *family, size_t count)
{
    uint32_t distinct[ARGUMENT_WORDS], most = 0;
    for (size_t i = 0; i < count; i++) {
        distinct[i] = distinct_values(family, i);
        most = MAX(most, distinct[i]);
    }
    if (!family->heeded)
        family->heeded = memset(xcalloc(count, sizeof(uint32_t)), 0xff, count * sizeof(uint32_t));
    /* The first time, a size with a few values may still be told from the noise. */
    uint32_t too_many = family->overflows++ ? 2 : MIN(most, VARIANT_LIMIT / 4);
    for (size_t i = 0; i < count; i++)
        if (distinct[i] >= too_many)
            family->heeded[i] = 0;
    forget_variants(family);
}

struct shape *shapes_find(struct shapes *shapes, struct function *function,
                          const struct gpu_geometry *geometry, struct arguments *arguments)
{
    struct family *family = family_of(shapes, function, geometry);
    if (!arguments || !family->geometry.grid[0] || family->overflows == OVERFLOW_LIMIT)
        return rest_of(shapes, family);
    size_t count = (arguments->size + 7) / 8 * 2;
    uint64_t hash = hash_arguments(family, arguments->words, count);
    for (uint32_t i = 0; i < family->variant_count; i++)
        if (family->variants[i].shape->description.arguments == hash)
            return family->variants[i].shape;
    if (shapes->all.count >= DETAILED_SHAPE_LIMIT)
        return rest_of(shapes, family_of(shapes, function, &(struct gpu_geometry){0}));
    if (family->variant_count == VARIANT_LIMIT) {
        ignore_restless_words(family, count);
        hash = hash_arguments(family, arguments->words, count);
    }
    struct shape *shape = add_shape(shapes, family);
    shape->description.arguments = hash;
    family->variants[family->variant_count++] =
        (struct variant){shape, xmemdup(arguments->words, count * sizeof(uint32_t))};
    return shape;
}

struct shape *shapes_add_graph(struct shapes *shapes)
{
    if (shapes->graph_count == GRAPH_LIMIT || shapes->all.count >= DETAILED_SHAPE_LIMIT)
        return NULL;
    struct function *function = add_function(shapes, ++shapes->graph_count, "");
    function->is_graph = true;
    return shapes_find(shapes, function, &(struct gpu_geometry){0}, NULL);
}

struct shape *shapes_find_in_graph(struct shapes *shapes, struct shape *graph,
                                   struct function *function, const struct gpu_geometry *geometry)
{
    uint64_t key = hash_mix(key_of(function, geometry)) ^ (uintptr_t)graph;
    struct shape *part = map_get_pointer(&shapes->parts, key);
    if (part)
        return part;
    graph->family->function->communicates |= function->communicates;
    /* A graph that has lost a part can no longer speak for its kernels. */
    if (shapes->all.count >= DETAILED_SHAPE_LIMIT) {
        graph->mixed = true;
        return shapes_find(shapes, function, &(struct gpu_geometry){0}, NULL);
    }
    part = add_shape(shapes, family_of(shapes, function, geometry));
    part->description.graph = graph->description.number;
    map_put_pointer(&shapes->parts, key, part);
    return part;
}

bool shapes_own(const struct shapes *shapes, const struct shape *shape)
{
    uint32_t number = shape->description.number;
    return number <= shapes->all.count && shapes->all.items[number - 1] == shape;
}

void shape_add_run(struct shape *shape, int64_t duration_ns)
{
    struct gpu_launches *totals[] = {&shape->timed, &shape->unsent};
    for (size_t i = 0; i < COUNT_OF(totals); i++) {
        totals[i]->count++;
        totals[i]->timed += duration_ns > 0;
        totals[i]->ns += duration_ns;
    }
    struct function *function = shape->family->function;
    function->longest_ns = MAX(function->longest_ns, duration_ns);
}

void graph_add_run(struct shape *graph, uint32_t launch, int64_t duration_ns)
{
    /* Launches on several streams can have their records mixed. */
    if (!graph->timed.count || (int32_t)(launch - graph->last_graph_launch) > 0) {
        graph->last_graph_launch = launch;
        graph->last_graph_ns = 0;
        shape_add_run(graph, 0);
        graph->timed.timed++;
    }
    struct function *function = graph->family->function;
    graph->timed.ns += duration_ns;
    graph->last_graph_ns += duration_ns;
    function->longest_ns = MAX(function->longest_ns, graph->last_graph_ns);
}

void shapes_free(struct shapes *shapes)
{
    MAP_FOR_EACH(entry, &shapes->functions) {
        struct function *function = (struct function *)entry->value;
        ARRAY_FREE(function->parameters);
        free(function->name);
        free(function);
    }
    MAP_FOR_EACH(entry, &shapes->families) {
        struct family *family = (struct family *)entry->value;
        forget_variants(family);
        free(family->heeded);
        free(family);
    }
    ARRAY_FOR_EACH(shape, shapes->all)
        free(*shape);
    ARRAY_FREE(shapes->all);
    map_free(&shapes->functions);
    map_free(&shapes->families);
    map_free(&shapes->parts);
}
