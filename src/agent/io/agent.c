#include "agent/io/io.h"
#include "agent/preload/preload.h"
#include "channel/attach.h"

#include <pthread.h>

const char agent_variable[] = FILES_VARIABLE;

static void forked(void)
{
    if (table)
        table_forked();
    /* daemon() and forkpty() replace these without a call that we see. */
    forget_descriptors(0, 2);
}

void agent_start(const char *memory_path)
{
    wrappers_start();
    table = attach_memory(memory_path);
    if (!table)
        return;
    table_start();
    descriptors_start();
    streams_start();
    pthread_atfork(NULL, NULL, forked);
}

/* Its I/O shows in the remainder. */
void agent_left_behind(const char *program UNUSED, enum preload_obstacle obstacle UNUSED)
{
}
