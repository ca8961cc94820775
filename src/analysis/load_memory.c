#include "analysis/loader.h"

static void load_look(struct loader *loader, const Rec__Memory *record)
{
    struct node *node = loader->node;
    loader->invalid |= record->n_proportional_bytes != record->n_processes ||
                       record->n_numa_bytes != record->n_numa_nodes;
    struct map by_rank = {0};
    double total = 0;
    for (size_t i = 0; i < record->n_processes && !loader->invalid; i++) {
        uint32_t process = loader_translate(loader, &loader->processes, record->processes[i]);
        total += (double)record->proportional_bytes[i];
        if (process != NO_INDEX)
            map_add(&by_rank, node_process_rank(node, &node->processes.items[process]),
                    record->proportional_bytes[i]);
    }
    MAP_FOR_EACH(entry, &by_rank)
        map_put(&node->rank_peaks, entry->key,
                MAX(map_get(&node->rank_peaks, entry->key), entry->value));
    map_free(&by_rank);
    if (loader->invalid || total <= node->peak_proportional)
        return;
    node->peak_proportional = total;
    map_free(&node->numa_bytes);
    for (size_t i = 0; i < record->n_numa_nodes; i++)
        map_put(&node->numa_bytes, record->numa_nodes[i], record->numa_bytes[i]);
}

void load_memory_record(struct loader *loader, const Rec__Record *record)
{
    if (record->kind_case == REC__RECORD__KIND_MEMORY)
        load_look(loader, record->memory);
    if (record->kind_case == REC__RECORD__KIND_MACHINE)
        loader->node->machine = *record->machine;
}
