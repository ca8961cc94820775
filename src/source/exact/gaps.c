#include "source/exact/gaps.h"

#include "base/memory.h"
#include "base/text.h"
#include "channel/preloadable.h"

#include <inttypes.h>

char *gap_describe(const struct exact_gap *gap)
{
    static const char *const causes[] = {
        [GAP_NONE] = "the cause is not known",
        [GAP_UNKNOWN_INSTRUCTION] = "the instruction is unknown",
        [GAP_UNSUPPORTED_INSTRUCTION] = "the instruction cannot be translated",
        [GAP_USES_GS] = "it uses the GS register",
        [GAP_UNREADABLE_CODE] = "the code, or /proc/self/maps, cannot be read",
        [GAP_NO_ROOM] = "the translator has no room left",
        [GAP_NO_SHARED_MEMORY] = "it cannot open flopsight's shared memory",
        [GAP_SHADOW_STACK] = "shadow stacks are on",
        [GAP_ADDRESS_SPACE_LIMIT] = "ulimit -v or -d is under 16 GiB",
        [GAP_RAW_EXEC] = "it was started in a way that bypasses the C library",
    };
    uint32_t reason = gap->reason;
    AUTO_FREE char *path = xstrndup(gap->path, sizeof gap->path);
    if (reason == GAP_PROGRAM)
        return xasprintf("%s %s", path,
                         preload_obstacle_text(MIN(gap->obstacle, OBSTACLE_UNREADABLE)));
    const char *cause = causes[reason < COUNT_OF(causes) ? reason : GAP_NONE];
    if (!gap->address)
        return xasprintf("%s went uncounted, as %s", *path ? path : "a thread", cause);
    AUTO_FREE char *place =
        *path ? xasprintf(" (%s+0x%" PRIx64 ")", base_name(path), gap->file_offset) : NULL;
    return xasprintf("a thread went on uncounted from 0x%" PRIx64 "%s, as %s", gap->address,
                     place ?: "", cause);
}
