#include "source/code/code_cache.h"

#define DWARF_RAX 0

void code_caches_remove(struct code_caches *caches, const struct exact_image *image)
{
    for (size_t i = caches->all.count; i-- > 0;)
        if (caches->all.items[i] == image)
            ARRAY_REMOVE_UNORDERED(caches->all, i);
}

static const struct exact_image *image_at(const struct code_caches *caches, pid_t pid, int64_t time)
{
    const struct exact_image *latest = NULL;
    ARRAY_FOR_EACH(image, caches->all)
        if ((*image)->pid == pid && (*image)->started <= time &&
            (!latest || (*image)->started > latest->started))
            latest = *image;
    return latest;
}

void code_cache_to_native(const struct code_caches *caches, const struct process *process,
                          int64_t time, struct registers *registers)
{
    /* Until its exec, the child of a vfork runs in its parent's cache. */
    const struct exact_image *image =
        image_at(caches, process->pid, time) ?: image_at(caches, process->parent_pid, time);
    struct exact_position position;
    if (image && exact_find_position(image, registers->values[REGISTER_PC], &position))
        registers->values[REGISTER_PC] =
            position.mark.state & MARK_IN_TRANSIT ? registers->values[DWARF_RAX] : position.native;
}
