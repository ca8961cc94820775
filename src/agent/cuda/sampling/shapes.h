/* Sorts one GPU's launches into shapes. The tables are bounded, however long the job runs. */
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "channel/gpu_entry.h"

#define ARGUMENT_BYTES 2048
#define ARGUMENT_WORDS (ARGUMENT_BYTES / sizeof(uint32_t))
#define VARIANT_LIMIT 16

struct parameter {
    uint16_t offset, size;
};

/* A kernel's code, or a graph. Masks have a bit for each counter or pass. */
struct function {
    char *name;
    bool is_graph, communicates;
    bool parameters_known;
    ARRAY(struct parameter) parameters;

    int64_t longest_ns;
    uint32_t finished_alone, overstays;
    int64_t overstayed_ns;
    uint64_t counters_seen;
    /* What the gates counted: in the latest sample, and about as much for every launch. */
    double gate_count, gate_total;
    uint32_t passes_learnt, passes_with_work;
};

/* The shapes of one function and geometry. */
struct family {
    struct function *function;
    struct gpu_geometry geometry;
    struct variant {
        struct shape *shape;
        uint32_t *words;
    } variants[VARIANT_LIMIT];
    uint32_t variant_count, overflows;
    /* Zero for each word of the arguments that changes too often to tell of the work. */
    uint32_t *heeded;
    /* The shape of launches whose arguments are not known, or not kept. */
    struct shape *rest;

    bool last_finished_alone, differs;
    uint32_t phase, lull, passed_over, passes_taken;
    struct family_pass {
        const struct shape *first;
        float work;
        bool confirmed;
    } passes[GPU_PASS_LIMIT];
};

struct shape {
    struct gpu_shape description;
    struct family *family;
    /* It stands for launches that the tables had no room for. */
    bool mixed;

    uint64_t launches;
    struct gpu_launches timed, unsent;
    uint32_t last_graph_launch;
    int64_t last_graph_ns;

    int64_t held_ns;
    bool varies;
    struct shape_pass {
        uint32_t taken, learnt;
        uint64_t due;
        double work;
    } passes[GPU_PASS_LIMIT];
};

/* A zeroed one is empty. */
struct shapes {
    struct map functions, families, parts;
    ARRAY(struct shape *) all;
    size_t graph_count;
};

struct arguments {
    size_t size;
    _Alignas(8) uint32_t words[ARGUMENT_WORDS];
};

struct function *shapes_function(struct shapes *shapes, const char *name);
/* `arguments` may be NULL, and is overwritten. */
struct shape *shapes_find(struct shapes *shapes, struct function *function,
                          const struct gpu_geometry *geometry, struct arguments *arguments);
/* NULL if there are too many. */
struct shape *shapes_add_graph(struct shapes *shapes);
struct shape *shapes_find_in_graph(struct shapes *shapes, struct shape *graph,
                                   struct function *function, const struct gpu_geometry *geometry);
bool shapes_own(const struct shapes *shapes, const struct shape *shape);
/* A duration of 0 is not known. */
void shape_add_run(struct shape *shape, int64_t duration_ns);
/* For each kernel of a graph's launch. A graph's time is the sum of its kernels'. */
void graph_add_run(struct shape *graph, uint32_t launch, int64_t duration_ns);
void shapes_free(struct shapes *shapes);
