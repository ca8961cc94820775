#include "analysis/loader.h"

#include "base/hash.h"

#include <string.h>

void node_files_free(struct node_files *files)
{
    ARRAY_FOR_EACH(layout, files->layouts)
        free(layout->bytes);
    pool_free(&files->paths);
    ARRAY_FREE(files->tallies);
    map_free(&files->tally_numbers);
    ARRAY_FREE(files->launches);
    ARRAY_FREE(files->layouts);
}

static struct launch_io *io_of(struct node_files *files, uint32_t launch)
{
    while (files->launches.count <= launch)
        ARRAY_PUSH(files->launches, {0});
    return &files->launches.items[launch];
}

static void load_counts(struct loader *loader, const Rec__FileCounts *record)
{
    struct node_files *files = &loader->node->file_io;
    uint32_t launch = loader_translate(loader, &loader->launches, record->launch);
    loader->invalid |=
        record->n_processes != record->n_files || record->n_counts != record->n_files * IO_COUNTS;
    if (loader->invalid)
        return;
    loader_time(loader, record->time);
    for (size_t i = 0; i < record->n_paths; i++)
        ARRAY_PUSH(loader->paths, pool_add(&files->paths, record->paths[i]));
    for (size_t i = 0; record->first && io_of(files, launch)->has_agent && i < files->tallies.count;
         i++)
        if (files->tallies.items[i].launch == launch)
            memset(files->tallies.items[i].counts, 0, sizeof files->tallies.items[i].counts);
    io_of(files, launch)->has_agent = true;

    for (size_t i = 0; i < record->n_files; i++) {
        uint32_t path = loader_translate(loader, &loader->paths, record->files[i]);
        uint32_t process = record->processes[i]
                               ? loader_translate(loader, &loader->processes, record->processes[i])
                               : NO_INDEX;
        if (loader->invalid)
            return;
        uint64_t key = hash_mix(map_pair(launch, process)) + path;
        if (!map_get(&files->tally_numbers, key)) {
            ARRAY_PUSH(files->tallies, {.path = path, .launch = launch, .process = process});
            map_put(&files->tally_numbers, key, files->tallies.count);
        }
        struct io_tally *tally = &files->tallies.items[map_get(&files->tally_numbers, key) - 1];
        for (size_t kind = 0; kind < IO_COUNTS; kind++)
            tally->counts[kind] += record->counts[i * IO_COUNTS + kind];
    }
}

static void load_totals(struct loader *loader, const Rec__IoTotals *record)
{
    uint32_t launch = loader_translate(loader, &loader->launches, record->launch);
    if (loader->invalid)
        return;
    struct launch_io *io = io_of(&loader->node->file_io, launch);
    *io = (struct launch_io){io->has_agent,
                             true,
                             record->saw_async_io,
                             {record->bytes_read, record->bytes_written},
                             {record->storage_bytes_read, record->storage_bytes_written}};
}

void load_file_record(struct loader *loader, const Rec__Record *record)
{
    if (record->kind_case == REC__RECORD__KIND_FILE_COUNTS)
        load_counts(loader, record->file_counts);
    if (record->kind_case == REC__RECORD__KIND_IO_TOTALS)
        load_totals(loader, record->io_totals);
    if (record->kind_case == REC__RECORD__KIND_LUSTRE_LAYOUT) {
        const ProtobufCBinaryData *attribute = &record->lustre_layout->attribute;
        uint32_t path = loader_translate(loader, &loader->paths, record->lustre_layout->file);
        if (!loader->invalid)
            ARRAY_PUSH(loader->node->file_io.layouts,
                       {path, xmemdup(attribute->data, attribute->len), attribute->len});
    }
}
