#include "analysis/run.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

#define NOTE_LIMIT 1000
#define LEAST_SECONDS_AT_STAKE 0.05

void add_distinct(string_list *list, const char *pooled)
{
    ARRAY_FOR_EACH(known, *list)
        if (*known == pooled)
            return;
    ARRAY_PUSH(*list, pooled);
}

const char *join_briefly(struct report *report, const string_list *list, size_t most)
{
    AUTO_TEXT struct text joined = {0};
    for (size_t i = 0; i < MIN(list->count, most); i++)
        text_printf(&joined, "%s%s", i ? ", " : "", list->items[i]);
    if (list->count > most)
        text_printf(&joined, " and %zu more", list->count - most);
    return report_string(report, "%s", text_string(&joined));
}

void run_free(struct run *run)
{
    ARRAY_FOR_EACH(table, run->timelines)
        table_free(*table);
    ARRAY_FREE(run->timelines);
    ARRAY_FREE(run->command);
    ARRAY_FREE(run->cpu_models);
    ARRAY_FREE(run->notes);
    pool_free(&run->strings);
}

void run_add_header(struct run *run, const Rec__Header *header)
{
    if (!run->job || header->start_time_ns < run->start_time_ns)
        run->start_time_ns = header->start_time_ns;
    /* The command that the user typed is the outer flopsight's. */
    if (!run->job || (run->command_is_nested && !header->nested)) {
        run->job = pool_keep(&run->strings, header->job);
        run->command_is_nested = header->nested;
        run->command.count = 0;
        for (size_t i = 0; i < header->n_command; i++)
            ARRAY_PUSH(run->command, pool_keep(&run->strings, header->command[i]));
    }
    if (*header->cpu_model)
        add_distinct(&run->cpu_models, pool_keep(&run->strings, header->cpu_model));
}

void run_add_note(struct run *run, const Rec__Note *record)
{
    struct run_note note = {pool_keep(&run->strings, record->topic),
                            pool_keep(&run->strings, record->reason),
                            pool_keep(&run->strings, record->fix)};
    ARRAY_FOR_EACH(known, run->notes)
        if (known->topic == note.topic && known->reason == note.reason)
            return;
    if (run->notes.count < NOTE_LIMIT)
        ARRAY_PUSH(run->notes, note);
}

const struct run_note *run_find_note(const struct run *run, const char *topic)
{
    ARRAY_FOR_EACH(note, run->notes)
        if (equals(note->topic, topic))
            return note;
    return NULL;
}

bool run_is_worth_advice(const struct run *run, double seconds, double share)
{
    return seconds >= LEAST_SECONDS_AT_STAKE && seconds >= run->wall_seconds * share;
}

bool run_wants_table(const struct run *run, const char *name)
{
    static const char *const by_name_only[] = {"stacks",         "calltree",         "callers",
                                               "rank_functions", "thread_functions", "other_io"};
    if (run->request->table)
        return equals(run->request->table, name);
    for (size_t i = 0; i < COUNT_OF(by_name_only); i++)
        if (equals(name, by_name_only[i]))
            return false;
    return run->request->every_table;
}

bool rank_list_has(const char *list, int32_t rank)
{
    for (char *at = (char *)list; isdigit((unsigned char)*at); at += 1 + strspn(at + 1, " ")) {
        long first = strtol(at, &at, 10);
        long last = at[0] == '-' && isdigit((unsigned char)at[1]) ? strtol(at + 1, &at, 10) : first;
        if (rank >= first && rank <= last)
            return true;
        if (*at != ',' || last < first)
            return rank < 0 && !*at && last >= first;
    }
    return false;
}
