#include "source/sampler/feeds.h"

#include <string.h>

static char *text_of(const struct message *message)
{
    return xstrndup((const char *)message->bytes, message->size);
}

static void on_modules(struct feed *feed, struct process *process, const struct message *message)
{
    if (message->kind == MESSAGE_MODULES)
        profile_unmap_all(feed->profile, process);
    for (size_t at = 0; at + sizeof(struct message_module) < message->size;) {
        const struct message_module *module = (const void *)(message->bytes + at);
        size_t size = module->record_size;
        if (size <= sizeof *module || size % 8 || at + size > message->size)
            return;
        AUTO_FREE char *path = xstrndup(module->path, size - offsetof(struct message_module, path));
        struct mapped_file file = {path,
                                   build_id_from(module->build_id.bytes, module->build_id.size), 0};
        profile_map(feed->profile, process, module->start, module->size, module->offset, &file);
        at += size;
    }
}

static void on_start(struct feed *feed, const struct message *message)
{
    struct process_table *table = feed->context->processes;
    struct process *process = process_find(table, message->pid);
    /* After vfork or posix_spawn, the exec is the first that we hear of a process. */
    if (message->kind == MESSAGE_FORK || !process || process->found_gone)
        process =
            process_started(table, message->pid, message->parent, feed->launch, message->time);
    AUTO_FREE char *name = text_of(message);
    if (message->kind == MESSAGE_FORK)
        profile_forked(feed->profile, process);
    else
        process_execed(table, process, name);
    feed->saw_new_code = true;
}

static void on_sample(struct feed *feed, struct process *process, const struct message *message)
{
    struct raw_sample sample = {
        .tid = message->tid,
        .time = message->time,
        .weight_ns = message->weight_ns,
        .registers = message->registers,
        .stack = {message->registers.values[REGISTER_SP], message->bytes, message->size},
    };
    profile_sample(feed->profile, process, &sample);
}

void feed_agent_message(void *context, const struct message *message)
{
    struct feed *feed = context;
    if (message->kind == MESSAGE_EXEC || message->kind == MESSAGE_FORK) {
        on_start(feed, message);
        return;
    }
    if (message->kind == MESSAGE_UNSAMPLED) {
        AUTO_FREE char *reason = text_of(message);
        record_note(feed->context->writer, TOPIC_NOT_SAMPLED, reason, "");
        return;
    }
    struct process_table *table = feed->context->processes;
    struct process *process =
        process_discover(table, message->pid, feed->launch)
            ?: process_started(table, message->pid, 0, feed->launch, message->time);
    if (message->kind == MESSAGE_SAMPLE)
        on_sample(feed, process, message);
    else
        on_modules(feed, process, message);
}
