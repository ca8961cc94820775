#include "symbol/debug_file.h"

#include "base/memory.h"
#include "base/text.h"

#include <elfutils/libdwelf.h>
#include <string.h>
#include <zlib.h>

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

static struct binary *open_if_matching(const char *path, const struct binary *binary,
                                       GElf_Word checksum)
{
    struct binary *debug = binary_open(path);
    if (debug && !same_file_content(&debug->file, &binary->file) &&
        (binary->build_id.size ? build_id_equal(&binary->build_id, &debug->build_id)
                               : crc32_z(0, debug->image, debug->size) == checksum))
        return debug;
    binary_close(debug);
    return NULL;
}

struct binary *debug_file_open(const struct binary *binary)
{
    struct binary *debug = NULL;
    AUTO_TEXT struct text path = {0};
    if (binary->build_id.size) {
        text_append(&path, SYSTEM_DEBUG_FOLDER "/.build-id/");
        for (int i = 0; i < binary->build_id.size; i++)
            text_printf(&path, i ? "%02x" : "%02x/", binary->build_id.bytes[i]);
        text_append(&path, ".debug");
        debug = open_if_matching(path.bytes, binary, 0);
    }

    GElf_Word checksum = 0;
    const char *link = dwelf_elf_gnu_debuglink(binary->elf, &checksum);
    int folder_length = (int)(base_name(binary->path) - binary->path);
    static const char *const places[][2] = {{"", ""}, {"", ".debug/"}, {SYSTEM_DEBUG_FOLDER, ""}};
    for (size_t i = 0; link && !debug && i < COUNT_OF(places); i++) {
        text_truncate(&path, 0);
        text_printf(&path, "%s%.*s%s%s", places[i][0], folder_length, binary->path, places[i][1],
                    link);
        debug = open_if_matching(path.bytes, binary, checksum);
    }
    return debug;
}
