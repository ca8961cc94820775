/* The tree of call paths, and the three tables that show it. */
#include "analysis/profile.h"

#include "base/hash.h"
#include "base/text.h"

#include <string.h>

uint32_t path_tree_step(struct path_tree *tree, struct profile_path step)
{
    uint64_t key = hash_mix(hash_mix((uintptr_t)step.name) + (uintptr_t)step.file) +
                   map_pair(step.line, step.parent);
    if (!map_get(&tree->numbers, key)) {
        step.seconds = 0;
        ARRAY_PUSH(tree->nodes, step);
        map_put(&tree->numbers, key, tree->nodes.count);
    }
    return (uint32_t)map_get(&tree->numbers, key) - 1;
}

void path_tree_free(struct path_tree *tree)
{
    ARRAY_FREE(tree->nodes);
    map_free(&tree->numbers);
}

bool profile_wants_paths(const struct run *run)
{
    return run_wants_table(run, "stacks") || run_wants_table(run, "calltree") ||
           run_wants_table(run, "callers");
}

struct ranked_node {
    double seconds;
    uint32_t index;
};

/* Smallest first, so that the largest is popped or linked first. */
static int compare_ranked(const void *left, const void *right)
{
    const struct ranked_node *a = left, *b = right;
    return COMPARE(a->seconds, b->seconds) ?: COMPARE(b->index, a->index);
}

static struct ranked_node *rank_nodes(const double *seconds, size_t count)
{
    struct ranked_node *order = xcalloc(count, sizeof *order);
    for (uint32_t i = 0; i < count; i++)
        order[i] = (struct ranked_node){seconds[i], i};
    qsort(order, count, sizeof *order, compare_ranked);
    return order;
}

static double *own_seconds(const struct path_tree *tree)
{
    double *seconds = xcalloc(tree->nodes.count, sizeof *seconds);
    for (size_t i = 0; i < tree->nodes.count; i++)
        seconds[i] = tree->nodes.items[i].seconds;
    return seconds;
}

static void write_stack(const struct path_tree *tree, uint32_t leaf, struct text *text)
{
    string_list names = {0};
    for (uint32_t at = leaf; at != NO_INDEX; at = tree->nodes.items[at].parent)
        ARRAY_PUSH(names, tree->nodes.items[at].name);
    text_truncate(text, 0);
    while (names.count--) {
        size_t start = text->length;
        text_append(text, names.items[names.count]);
        for (char *separator; text->length && (separator = strchr(text->bytes + start, ';'));)
            *separator = ',';
        text_append(text, names.count ? ";" : "");
    }
    ARRAY_FREE(names);
}

static void add_stacks(const struct profile *profile, double threshold, struct report *report)
{
    static const struct column columns[] = {{"percent", "Time", COLUMN_PERCENT},
                                            {"total_seconds", "Seconds", COLUMN_SECONDS},
                                            {"stack", "Stack", COLUMN_PATH}};
    struct table *table =
        report_add_table(report, "stacks", "CPU time by call stack", columns, COUNT_OF(columns));
    table_set_note(
        table, "Outermost caller first, inlined calls included. Seconds are the sum over ranks.");
    AUTO_FREE double *seconds = own_seconds(&profile->paths);
    AUTO_FREE struct ranked_node *order = rank_nodes(seconds, profile->paths.nodes.count);
    AUTO_TEXT struct text stack = {0};
    for (size_t i = profile->paths.nodes.count; i-- > 0 && order[i].seconds > 0;) {
        double percent = percent_of(order[i].seconds, profile->seconds);
        if (percent < threshold)
            break;
        write_stack(&profile->paths, order[i].index, &stack);
        table_add_row(table, false,
                      (struct cell[]){cell_number(percent), cell_number(order[i].seconds),
                                      cell_text(text_string(&stack))});
    }
}

struct links {
    uint32_t first_child, next_sibling; /* a node's index plus one; 0 for none */
};

/* Depth first, the largest child first. It is not recursive, as a stack can be very deep. */
static void add_tree_rows(const struct path_tree *tree, double whole, double threshold,
                          bool with_own, struct table *table)
{
    size_t count = tree->nodes.count;
    AUTO_FREE double *totals = own_seconds(tree);
    for (size_t i = count; i-- > 0;)
        if (tree->nodes.items[i].parent != NO_INDEX)
            totals[tree->nodes.items[i].parent] += totals[i];
    AUTO_FREE struct ranked_node *order = rank_nodes(totals, count);
    AUTO_FREE struct links *links = xcalloc(count + 1, sizeof *links);
    for (size_t i = 0; i < count; i++) {
        struct links *parent = &links[(uint32_t)(tree->nodes.items[order[i].index].parent + 1)];
        if (order[i].seconds > 0 && percent_of(order[i].seconds, whole) >= threshold) {
            links[order[i].index + 1].next_sibling = parent->first_child;
            parent->first_child = order[i].index + 1;
        }
    }

    int depth = 0;
    for (uint32_t at = links[0].first_child; at && at <= tree->nodes.count;) {
        const struct profile_path *node = &tree->nodes.items[at - 1];
        table_add_row(table, false,
                      (struct cell[]){
                          cell_number(percent_of(totals[at - 1], whole)),
                          cell_if(with_own && node->seconds > 0, percent_of(node->seconds, whole)),
                          cell_number(totals[at - 1]), cell_number(depth), cell_text(node->name),
                          cell_text(node->file), cell_if(node->file, node->line)});
        if (links[at].first_child) {
            at = links[at].first_child;
            depth++;
            continue;
        }
        for (; at && !links[at].next_sibling; depth--)
            at = tree->nodes.items[at - 1].parent + 1;
        at = links[at].next_sibling;
    }
}

static struct path_tree inverted(const struct path_tree *tree)
{
    struct path_tree callers = {0};
    for (uint32_t leaf = 0; leaf < tree->nodes.count; leaf++) {
        uint32_t reached = NO_INDEX;
        for (uint32_t at = leaf; tree->nodes.items[leaf].seconds > 0 && at != NO_INDEX;
             at = tree->nodes.items[at].parent) {
            struct profile_path step = tree->nodes.items[at];
            step.parent = reached;
            reached = path_tree_step(&callers, step);
        }
        if (reached < callers.nodes.count)
            callers.nodes.items[reached].seconds += tree->nodes.items[leaf].seconds;
    }
    return callers;
}

void profile_add_call_tables(const struct profile *profile, const struct run *run,
                             struct report *report)
{
    static const struct column columns[] = {
        {"percent", "Time", COLUMN_PERCENT},
        {"self_percent", "Self", COLUMN_PERCENT},
        {"total_seconds", "Seconds", COLUMN_SECONDS},
        {"depth", NULL, COLUMN_DEPTH},
        {"function", "Function", COLUMN_NAME},
        {"file", "File", COLUMN_PATH},
        {"line", "Line", COLUMN_ID},
    };
    double threshold = run->request->filter.threshold;
    if (run_wants_table(run, "stacks"))
        add_stacks(profile, threshold, report);
    if (run_wants_table(run, "calltree")) {
        struct table *table =
            report_add_table(report, "calltree", "Call tree", columns, COUNT_OF(columns));
        table_set_note(table, "Each row is called by the one that it is indented under. Time "
                              "includes callees; Self does not.");
        add_tree_rows(&profile->paths, profile->seconds, threshold, true, table);
    }
    if (run_wants_table(run, "callers")) {
        struct table *table =
            report_add_table(report, "callers", "Callers", columns, COUNT_OF(columns));
        table_set_note(table, "A function's own time, then indented under it the share that came "
                              "through each caller.");
        struct path_tree callers = inverted(&profile->paths);
        add_tree_rows(&callers, profile->seconds, threshold, false, table);
        path_tree_free(&callers);
    }
}
