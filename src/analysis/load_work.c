/* The records of exact counting. */
#include "analysis/loader.h"

#include "base/hash.h"

void node_work_free(struct node_work *work)
{
    ARRAY_FOR_EACH(image, work->images)
        ARRAY_FREE(image->items);
    ARRAY_FREE(work->images);
    ARRAY_FREE(work->places);
    map_free(&work->image_numbers);
    map_free(&work->place_numbers);
}

static struct work_item item_in(struct loader *loader, const Rec__Work *record, size_t row)
{
    instruction_class class = (instruction_class)record->kinds[row];
    uint32_t operation = record->kinds[row] >> 8;
    loader->invalid |= class_precision(class) >= PRECISION_COUNT ||
                       class_width(class) >= WIDTH_COUNT || operation >= OPERATION_COUNT;
    return (struct work_item){class_precision(class),
                              class_width(class),
                              operation,
                              (double)record->instructions[row],
                              (double)record->flops[row],
                              (double)record->bytes_loaded[row],
                              (double)record->bytes_stored[row]};
}

static void load_totals(struct loader *loader, const Rec__Work *record, uint32_t process)
{
    struct node_work *work = &loader->node->work;
    uint64_t key = map_pair(loader->node->processes.items[process].launch, record->image);
    if (!map_get(&work->image_numbers, key)) {
        ARRAY_PUSH(work->images, {.process = process});
        map_put(&work->image_numbers, key, work->images.count);
    }
    struct node_image *image = &work->images.items[map_get(&work->image_numbers, key) - 1];
    image->items.count = 0;
    for (size_t i = 0; i < record->n_kinds && !loader->invalid; i++) {
        struct work_item item = item_in(loader, record, i);
        if (!loader->invalid)
            ARRAY_PUSH(image->items, item);
    }
}

static void load_place(struct loader *loader, const Rec__Work *record, size_t row, uint32_t process)
{
    struct node *node = loader->node;
    struct node_place_work place = {
        loader_offset(loader, loader->first_function, node->functions.count,
                      record->functions[row]),
        record->locations[row] ? loader_offset(loader, loader->first_location,
                                               node->locations.count, record->locations[row])
                               : NO_INDEX,
        node_process_rank(node, &node->processes.items[process]), item_in(loader, record, row)};
    if (loader->invalid)
        return;
    uint64_t key = hash_mix(map_pair(place.function, place.location)) +
                   map_pair(place.rank, record->kinds[row]);
    uint64_t number = map_get(&node->work.place_numbers, key);
    if (!number) {
        ARRAY_PUSH(node->work.places, place);
        map_put(&node->work.place_numbers, key, node->work.places.count);
        return;
    }
    struct work_item *sum = &node->work.places.items[number - 1].item;
    sum->instructions += place.item.instructions;
    sum->flops += place.item.flops;
    sum->bytes_loaded += place.item.bytes_loaded;
    sum->bytes_stored += place.item.bytes_stored;
}

void load_work_record(struct loader *loader, const Rec__Record *any)
{
    if (any->kind_case != REC__RECORD__KIND_WORK)
        return;
    const Rec__Work *record = any->work;
    size_t count = record->n_kinds;
    uint32_t process = loader_translate(loader, &loader->processes, record->process);
    loader->invalid |= record->n_functions != count || record->n_locations != count ||
                       record->n_instructions != count || record->n_flops != count ||
                       record->n_bytes_loaded != count || record->n_bytes_stored != count;
    if (record->image && !loader->invalid)
        load_totals(loader, record, process);
    for (size_t i = 0; !record->image && i < count && !loader->invalid; i++)
        load_place(loader, record, i, process);
}
