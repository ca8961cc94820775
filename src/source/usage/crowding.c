#include "source/usage/crowding.h"

#include "base/file.h"
#include "host/cpu.h"

#include <string.h>

void crowding_add_thread(struct crowding *crowding, const char *status)
{
    const char *state = find_field(status, "State"),
               *cpus = find_field(status, "Cpus_allowed_list");
    if (!state || *state != 'R' || !cpus)
        return;
    AUTO_FREE char *list = xstrndup(cpus, strcspn(cpus, "\n"));
    map_add(&crowding->threads, pool_add(&crowding->lists, list), 1);
    crowding->runnable++;
}

uint32_t crowding_finish(struct crowding *crowding)
{
    struct map all_cpus = {0};
    int64_t within_lists = 0;
    MAP_FOR_EACH(entry, &crowding->threads) {
        const char *list = crowding->lists.strings.items[entry->key];
        within_lists += MAX((int64_t)entry->value - cpu_list_count(list), 0);
        for (int cpu = -1; (cpu = cpu_list_next(list, cpu)) >= 0;)
            map_put(&all_cpus, cpu, 1);
    }
    int64_t across_lists = (int64_t)crowding->runnable - (int64_t)all_cpus.count;
    map_free(&all_cpus);
    map_free(&crowding->threads);
    pool_free(&crowding->lists);
    crowding->runnable = 0;
    return (uint32_t)MAX(within_lists, across_lists);
}
