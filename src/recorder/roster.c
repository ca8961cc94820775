#include "recorder/roster.h"

#include "record/folder.h"
#include "record/reader.h"

struct file_scan {
    struct map *roster;
    ARRAY(int32_t) ranks; /* by launch */
};

void roster_advance(struct map *roster, int32_t rank, enum rank_state state)
{
    map_put(roster, rank, MAX(map_get(roster, rank), state));
}

static bool visit(void *context, const Rec__Record *record)
{
    struct file_scan *scan = context;
    if (record->kind_case == REC__RECORD__KIND_LAUNCH)
        roster_advance(scan->roster, *ARRAY_PUSH(scan->ranks, record->launch->rank), RANK_STARTED);
    if (record->kind_case == REC__RECORD__KIND_LAUNCH_END &&
        record->launch_end->launch - 1 < scan->ranks.count)
        roster_advance(scan->roster, scan->ranks.items[record->launch_end->launch - 1], RANK_ENDED);
    if (record->kind_case == REC__RECORD__KIND_END)
        ARRAY_FOR_EACH(rank, scan->ranks)
            roster_advance(scan->roster, *rank, RANK_ENDED);
    return true;
}

void roster_read(struct map *roster, const char *folder, const char *node, bool has_own_file)
{
    run_files files = {0};
    run_folder_list(folder, node, &files, NULL);
    for (size_t i = 0; i < files.count && files.count > has_own_file; i++) {
        struct file_scan scan = {.roster = roster};
        record_read_file(files.items[i].path, visit, &scan, NULL);
        ARRAY_FREE(scan.ranks);
    }
    run_files_free(&files);
}

int64_t roster_count_ended(const struct map *roster)
{
    int64_t count = 0;
    MAP_FOR_EACH(entry, roster)
        count += entry->value == RANK_ENDED;
    return count;
}
