/* Stands for rocprofiler-sdk's device counting service, with its faults:
 *
 * - A start before HSA is up fails, yet takes effect later, and a second one does nothing.
 * - A start zeroes the GPU's counters under every other process, and a stop stops them,
 *   unless the tool set no counters for that start.
 * - Blocks have few counters, each counter has many instances, and the array may be too small.
 * - Every third sample finds the context busy, and none is given once finalization has begun.
 * - A library in ROCP_TOOL_LIBRARIES that cannot be loaded aborts, as do two starts at once.
 *
 * AMD_DOUBLE_SQ_LIMIT lowers SQ's counters, AMD_DOUBLE_HIDDEN is a mask of GPUs that HSA does not
 * see, and AMD_DOUBLE_DENY refuses every start. It shares no declaration with the agent. */
#include "amd_machine.h"

#include <dlfcn.h>
#include <stdbool.h>

enum { OK, FAILED, NO_BUFFER = 3, BUSY = 9, NOT_STARTED = 11, LOCKED = 16, BAD_ABI = 18 };
enum { INVALID = 19, FINALIZED = 21, NO_HSA = 22, TOO_SMALL = 29, TOO_MANY = 38, DENIED = 40 };
enum { INSTANCES = 32, FIRST_ID = 1000, CONFIG_LIMIT = 1024, TOOL_LIMIT = 8 };

struct config {
    size_t count;
    uint64_t counters[COUNTER_LIMIT];
};

struct tool {
    size_t size;
    int (*initialize)(void *finalize, void *data);
    void (*finalize)(void *data);
    void *data;
};

struct record {
    uint64_t id;
    double value;
    uint64_t rest[3];
};

typedef void chooser(uint64_t context, uint64_t agent, int (*set)(uint64_t, uint64_t), void *data);

static struct context {
    uint64_t agent;
    chooser *choose;
    void *data;
    const struct config *config;
    _Atomic bool active, running;
    unsigned samples;
} contexts[GPU_COUNT * TOOL_LIMIT];
static struct config configs[CONFIG_LIMIT];
static struct tool *tools[TOOL_LIMIT];
static size_t context_count, config_count, tool_count;
static _Atomic bool configuring, hsa_is_up, finalized, starting;

static long setting(const char *name, long usual)
{
    const char *value = getenv(name);
    return value ? strtol(value, NULL, 0) : usual;
}

static bool is_hidden(uint64_t gpu)
{
    return setting("AMD_DOUBLE_HIDDEN", 0) >> gpu & 1;
}

int rocprofiler_query_available_agents(int version,
                                       int (*visit)(int, const void **, size_t, void *),
                                       size_t size, void *data)
{
    enum { SIZE = ROCM == 6 ? 304 : 312 };
    static uint32_t agents[GPU_COUNT + 1][SIZE / 4];
    const void *list[GPU_COUNT + 1];
    if (version != 1 || size > SIZE)
        return BAD_ABI;
    /* The CPU comes first, and the GPUs in another order than the kernel's. */
    for (uint32_t i = 0; i <= GPU_COUNT; i++) {
        uint32_t gpu = GPU_COUNT - i;
        agents[i][0] = SIZE;
        agents[i][8 / 4] = FIRST_ID + gpu;
        agents[i][16 / 4] = i ? 2 : 1;
        agents[i][116 / 4] = i ? 128 + gpu : 0;
        agents[i][292 / 4] = is_hidden(gpu) ? 0 : 0xf;
        list[i] = agents[i];
    }
    return visit(version, list, GPU_COUNT + 1, data);
}

int rocprofiler_iterate_agent_supported_counters(uint64_t agent,
                                                 int (*visit)(uint64_t, uint64_t *, size_t, void *),
                                                 void *data)
{
    uint64_t ids[COUNTER_LIMIT];
    for (size_t i = 0; i < known_count; i++)
        ids[i] = FIRST_ID + i;
    return visit(agent, ids, known_count, data);
}

int rocprofiler_query_counter_info(uint64_t id, int version, const char **info)
{
    if (version != 1)
        return BAD_ABI;
    memset(info, 0, 48);
    info[1] = known[id - FIRST_ID].name;
    return OK;
}

int rocprofiler_query_record_counter_id(uint64_t record, uint64_t *id)
{
    *id = record >> 48;
    return OK;
}

#if ROCM == 6
#define rocprofiler_create_counter_config rocprofiler_create_profile_config
#endif
int rocprofiler_create_counter_config(uint64_t agent, const uint64_t *ids, size_t count,
                                      uint64_t *config)
{
    long sq = 0, others = 0;
    if (*config || agent - FIRST_ID >= GPU_COUNT || config_count == CONFIG_LIMIT)
        return INVALID;
    for (size_t i = 0; i < count; i++)
        ++*(strcmp(known[ids[i] - FIRST_ID].block, "SQ") == 0 ? &sq : &others);
    if (sq > setting("AMD_DOUBLE_SQ_LIMIT", 8) || others > 4)
        return TOO_MANY;
    configs[config_count].count = count;
    memcpy(configs[config_count].counters, ids, count * sizeof *ids);
    *config = ++config_count;
    return OK;
}

int rocprofiler_create_context(uint64_t *context)
{
    if (!configuring || *context)
        return LOCKED;
    *context = ++context_count;
    return OK;
}

int rocprofiler_create_buffer(uint64_t context, size_t size, size_t watermark, int policy,
                              const void *callback, const void *data, uint64_t *buffer)
{
    (void)data;
    *buffer = context;
    return watermark <= size && policy && callback ? OK : INVALID;
}

int rocprofiler_configure_device_counting_service(uint64_t context, uint64_t buffer, uint64_t agent,
                                                  chooser *choose, void *data)
{
    if (!configuring)
        return LOCKED;
    if (ROCM == 6 && !buffer)
        return NO_BUFFER;
    contexts[context - 1] = (struct context){.agent = agent, .choose = choose, .data = data};
    return OK;
}

static int set_config(uint64_t context, uint64_t config)
{
    contexts[context - 1].config = &configs[config - 1];
    return OK;
}

static void stop_hardware(const struct context *context)
{
    for (size_t i = 0; i < known_count; i++)
        machine->gpus[context->agent - FIRST_ID][i].counting = false;
}

static int start_hardware(struct context *context)
{
    if (is_hidden(context->agent - FIRST_ID) || atomic_exchange(&starting, true))
        abort();
    context->config = NULL;
    context->choose(context - contexts + 1, context->agent, set_config, context->data);
    if (context->config)
        stop_hardware(context);
    for (size_t i = 0; context->config && i < context->config->count; i++) {
        struct simulated_counter *counter =
            &machine->gpus[context->agent - FIRST_ID][context->config->counters[i] - FIRST_ID];
        counter->at_start = events_so_far(counter);
        counter->counting = true;
    }
    starting = false;
    context->running = true;
    return OK;
}

int rocprofiler_start_context(uint64_t id)
{
    struct context *context = &contexts[id - 1];
    if (setting("AMD_DOUBLE_DENY", 0))
        return DENIED;
    if (atomic_exchange(&context->active, true))
        return OK;
    return hsa_is_up ? start_hardware(context) : NO_HSA;
}

int rocprofiler_stop_context(uint64_t id)
{
    struct context *context = &contexts[id - 1];
    context->active = false;
    if (atomic_exchange(&context->running, false) && context->config)
        stop_hardware(context);
    return OK;
}

int rocprofiler_sample_device_counting_service(uint64_t id, uint64_t user_data, int flags,
                                               struct record *records, size_t *count)
{
    struct context *context = &contexts[id - 1];
    if (finalized || !context->active || !hsa_is_up)
        return finalized ? FINALIZED : !context->active ? NOT_STARTED : NO_HSA;
    if (flags || !context->running || ++context->samples % 3 == 0)
        return flags ? INVALID : BUSY;
    size_t room = *count;
    *count = context->config ? context->config->count * INSTANCES : 0;
    if (room < *count)
        return TOO_SMALL;
    for (size_t i = 0; i < *count / INSTANCES; i++) {
        uint64_t counter_id = context->config->counters[i];
        const struct simulated_counter *counter =
            &machine->gpus[context->agent - FIRST_ID][counter_id - FIRST_ID];
        uint64_t total = counter->counting ? events_so_far(counter) - counter->at_start : 0;
        for (uint64_t instance = 0; instance < INSTANCES; instance++) {
            uint64_t share = total / INSTANCES + (instance < total % INSTANCES);
            *records++ =
                (struct record){counter_id << 48 | instance, (double)share, {0, user_data}};
        }
    }
    return OK;
}

static pid_t initialized_in;

static void finalize(void)
{
    finalized = true;
    for (size_t i = 0; getpid() == initialized_in && i < context_count; i++)
        rocprofiler_stop_context(i + 1);
    for (size_t i = 0; i < tool_count; i++)
        tools[i]->finalize(tools[i]->data);
}

static void load_tool(const char *path)
{
    void *library = dlopen(path, RTLD_LOCAL | RTLD_LAZY);
    if (!library)
        abort();
    struct tool *(*configure)(uint32_t, const char *, uint32_t, void *) =
        (struct tool * (*)(uint32_t, const char *, uint32_t, void *))
            dlsym(library, "rocprofiler_configure");
    if (!configure) {
        printf("no tool in %s\n", path);
        return;
    }
    /* From 1.0 on the client starts with its size. Its handle follows its name. */
    uint64_t client[3] = {ROCM == 6 ? 0 : sizeof client, ROCM == 6 ? 7 : 0, 7};
    tools[tool_count] = configure(ROCM == 6 ? 600 : 10000, "double", (uint32_t)tool_count, client);
    if (ROCM == 6 ? client[1] != 7 : client[0] != sizeof client)
        abort();
    tool_count += tools[tool_count] != NULL;
}

void double_load_tools(void)
{
    open_machine();
    initialized_in = getpid();
    atexit(finalize);
    static char list[4096];
    snprintf(list, sizeof list, "%s", getenv("ROCP_TOOL_LIBRARIES") ?: "");
    /* What follows the last colon is dropped. */
    if (strchr(list, ':'))
        *strrchr(list, ':') = '\0';
    for (char *rest = list, *path; (path = strsep(&rest, ":"));)
        if (*path)
            load_tool(path);
    configuring = true;
    for (size_t i = 0; i < tool_count; i++)
        tools[i]->initialize(NULL, tools[i]->data);
    configuring = false;
}

void double_start_hsa(void)
{
    hsa_is_up = true;
    for (size_t i = 0; i < context_count; i++)
        if (contexts[i].active)
            start_hardware(&contexts[i]);
}
