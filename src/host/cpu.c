#include "host/cpu.h"

#include "base/file.h"
#include "base/map.h"
#include "base/memory.h"
#include "host/topology.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int cpu_list_next(const char *list, int after)
{
    for (char *end;; list = end + 1) {
        long first = strtol(list, &end, 10), last = first;
        if (end == list)
            return -1;
        if (*end == '-')
            last = strtol(end + 1, &end, 10);
        long next = MAX(first, after + 1L);
        if (next <= last && next < CPU_LIST_LIMIT)
            return (int)next;
        if (*end != ',')
            return -1;
    }
}

int cpu_list_count(const char *list)
{
    int count = 0;
    for (int cpu = -1; (cpu = cpu_list_next(list, cpu)) >= 0;)
        count++;
    return count;
}

/* The kernel writes a CPU's part only when it is read, and each costs time on a big node. */
void cpu_read_first_processor(const char *path, struct text *content)
{
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    char chunk[1024];
    ssize_t got;
    while (file >= 0 && content->length < 16 * KIB && !strstr(text_string(content), "\n\n") &&
           (got = TEMP_FAILURE_RETRY(read(file, chunk, sizeof chunk))) > 0)
        text_append_bytes(content, chunk, got);
}

static void read_first_processor(struct text *content)
{
    AUTO_FREE char *path = machine_path("/proc/cpuinfo");
    cpu_read_first_processor(path, content);
}

static void copy_field(char *copy, size_t size, const char *content, const char *key)
{
    const char *value = find_field(content, key);
    if (value)
        snprintf(copy, size, "%.*s", (int)strcspn(value, "\n"), value);
}

static void identify_x86(struct cpu_identity *identity, const char *info)
{
    char vendor[16] = "";
    copy_field(vendor, sizeof vendor, info, "vendor_id");
    copy_field(identity->features, sizeof identity->features, info, "flags");
    identity->family = (int)find_integer_field(info, "cpu family", 0);
    identity->model = (int)find_integer_field(info, "model", 0);
    identity->stepping = (int)find_integer_field(info, "stepping", 0);
    snprintf(identity->id, sizeof identity->id, "%s-%d-%X-%X", vendor, identity->family,
             identity->model, identity->stepping);
}

static void identify_arm(struct cpu_identity *identity, const char *info)
{
    copy_field(identity->features, sizeof identity->features, info, "Features");
    identity->family = (int)find_integer_field(info, "CPU implementer", 0) & 0xff;
    identity->model = (int)find_integer_field(info, "CPU part", 0) & 0xfff;
    identity->stepping = (int)find_integer_field(info, "CPU revision", 0) & 0xf;
    int variant = (int)find_integer_field(info, "CPU variant", 0) & 0xf;
    snprintf(identity->id, sizeof identity->id, "0x00000000%02x%xf%03x%x", identity->family,
             variant, identity->model, identity->stepping);
    if (!identity->model_name[0])
        snprintf(identity->model_name, sizeof identity->model_name,
                 "arm64 (implementer 0x%02x, part 0x%03x)", identity->family, identity->model);
}

static int count_listed_cpus(const char *list_name)
{
    AUTO_TEXT struct text list = {0};
    if (machine_read(&list, CPU_FOLDER "/%s", list_name))
        return cpu_list_count(text_string(&list));
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

void cpu_identify(struct cpu_identity *identity)
{
    *identity = (struct cpu_identity){.online_cpus = count_listed_cpus("online")};
    AUTO_TEXT struct text content = {0};
    read_first_processor(&content);
    const char *info = text_string(&content);
    copy_field(identity->model_name, sizeof identity->model_name, info, "model name");
    if (find_field(info, "vendor_id"))
        identify_x86(identity, info);
    else if (find_field(info, "CPU implementer"))
        identify_arm(identity, info);
}

/* How many different sets the online CPUs' lists of that name form; 0 without such lists. */
static int count_sets(const char *online, const char *list_name)
{
    AUTO_TEXT struct text list = {0};
    struct map seen = {0};
    int sets = 0;
    for (int cpu = -1; (cpu = cpu_list_next(online, cpu)) >= 0;) {
        if (map_get(&seen, cpu) ||
            !machine_read(&list, CPU_FOLDER "/cpu%d/topology/%s", cpu, list_name))
            continue;
        sets++;
        for (int member = -1; (member = cpu_list_next(text_string(&list), member)) >= 0;)
            map_put(&seen, member, 1);
    }
    map_free(&seen);
    return sets;
}

bool cpu_smt_is_on(void)
{
    int64_t active;
    if (machine_read_integer(&active, CPU_FOLDER "/smt/active"))
        return active;
    AUTO_TEXT struct text list = {0};
    return machine_read(&list, CPU_FOLDER "/cpu0/topology/thread_siblings_list") &&
           cpu_list_count(text_string(&list)) > 1;
}

void cpu_read_topology(struct cpu_topology *topology)
{
    AUTO_TEXT struct text online = {0};
    machine_read(&online, CPU_FOLDER "/online");
    int packages = count_sets(text_string(&online), "core_siblings_list");
    int dies = count_sets(text_string(&online), "die_cpus_list");
    *topology = (struct cpu_topology){
        .present_cpus = count_listed_cpus("present"),
        .cores = count_sets(text_string(&online), "thread_siblings_list"),
        .dies = dies ? dies : packages,
        .packages = packages,
        .smt_on = cpu_smt_is_on(),
    };
}

double cpu_tsc_frequency(const struct cpu_identity *identity)
{
    if (!strstr(identity->features, "constant_tsc"))
        return 0;
    /* Linux on x86 derives BogoMIPS from the rate that it calibrated: two for each megahertz. */
    AUTO_TEXT struct text content = {0};
    read_first_processor(&content);
    const char *bogomips = find_field(text_string(&content), "bogomips");
    if (!bogomips)
        return 0;
    char *end;
    long whole = strtol(bogomips, &end, 10);
    long hundredths = *end == '.' ? strtol(end + 1, NULL, 10) : 0;
    return ((double)whole * 100 + (double)hundredths) * 5e3;
}
