#include "host/pmu.h"

#include "base/file.h"
#include "base/nearest.h"

#include <string.h>

#define PMU_FOLDER "/sys/bus/event_source/devices"

/* Leaves out ".", ".." and the files that describe an event, such as "x.scale". */
static int is_name(const struct dirent *entry)
{
    static const char *const details[] = {".scale", ".unit", ".snapshot", ".per-pkg"};
    for (size_t i = 0; i < COUNT_OF(details); i++)
        if (ends_with(entry->d_name, details[i]))
            return false;
    return entry->d_name[0] != '.';
}

static void list_folder(const char *pmu, const char *folder, struct pool *names)
{
    AUTO_FREE char *relative = xasprintf(PMU_FOLDER "/%s/%s", pmu, folder);
    AUTO_FREE char *path = machine_path(relative);
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_name, versionsort);
    for (int i = 0; i < count; i++) {
        pool_add(names, entries[i]->d_name);
        free(entries[i]);
    }
}

void pmu_list(struct pool *names)
{
    list_folder(".", ".", names);
}

void pmu_list_events(const char *pmu, struct pool *names)
{
    list_folder(pmu, "events", names);
}

bool pmu_is_core(const char *pmu)
{
    if (equals(pmu, "cpu"))
        return true;
    /* A large server has hundreds of these, which are not worth a look each. */
    if (starts_with(pmu, "uncore_") || starts_with(pmu, "amd_"))
        return false;
    AUTO_TEXT struct text cpus = {0};
    return machine_read(&cpus, PMU_FOLDER "/%s/cpus", pmu) && cpus.length;
}

bool pmu_read_type(const char *pmu, uint32_t *type)
{
    int64_t value;
    if (!machine_read_integer(&value, PMU_FOLDER "/%s/type", pmu))
        return false;
    *type = (uint32_t)value;
    return true;
}

bool pmu_read_cpus(const char *pmu, struct text *cpus, bool *shared)
{
    *shared = machine_read(cpus, PMU_FOLDER "/%s/cpumask", pmu);
    return *shared || machine_read(cpus, PMU_FOLDER "/%s/cpus", pmu);
}

bool pmu_read_event(const char *pmu, const char *event, struct text *terms)
{
    return machine_read(terms, PMU_FOLDER "/%s/events/%s", pmu, event);
}

static int refuse_term(const char *pmu, const char *term, struct error *error)
{
    struct pool known = {0};
    list_folder(pmu, "format", &known);
    pmu_list_events(pmu, &known);
    struct nearest nearest = {.typed = term};
    ARRAY_FOR_EACH(name, known.strings)
        nearest_consider(&nearest, *name);
    AUTO_TEXT struct text hint = {0};
    nearest_suggest(&nearest, &hint);
    pool_free(&known);
    return error_set(error, ENOENT, "the PMU %s has no event or term '%s'%s", pmu, term,
                     text_string(&hint));
}

static int config_word(const char *name, size_t length)
{
    static const char *const words[PMU_CONFIG_WORDS] = {"config", "config1", "config2"};
    for (int word = 0; word < PMU_CONFIG_WORDS; word++)
        if (strlen(words[word]) == length && starts_with(name, words[word]))
            return word;
    return -1;
}

int pmu_encode_term(const char *pmu, const char *term, uint64_t value,
                    uint64_t config[PMU_CONFIG_WORDS], struct error *error)
{
    int word = config_word(term, strlen(term));
    if (word >= 0) {
        config[word] |= value;
        return 0;
    }
    /* Such as "config:0-7,32-35": the value's low bits go to the first range. */
    AUTO_TEXT struct text format = {0};
    if (!machine_read(&format, PMU_FOLDER "/%s/format/%s", pmu, term))
        return refuse_term(pmu, term, error);
    const char *bits = strchr(text_string(&format), ':');
    word = bits ? config_word(format.bytes, bits - format.bytes) : -1;
    if (word < 0)
        return error_set(error, ENOTSUP, "the term '%s' of the PMU %s has the unknown format '%s'",
                         term, pmu, text_string(&format));
    int width = 0;
    for (char *end = (char *)bits; *end == ':' || *end == ',';) {
        long bit = strtol(end + 1, &end, 10), last = *end == '-' ? strtol(end + 1, &end, 10) : bit;
        for (; bit >= 0 && bit <= MIN(last, 63); bit++, width++, value >>= 1)
            config[word] = (config[word] & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
    }
    if (value)
        return error_set(error, ERANGE, "the value of '%s' does not fit its %d bits in the PMU %s",
                         term, width, pmu);
    return 0;
}

bool pmu_watchdog_is_on(void)
{
    int64_t on;
    return machine_read_integer(&on, "/proc/sys/kernel/nmi_watchdog") && on;
}
