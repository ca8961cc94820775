#include "recorder/descriptors.h"

#include "base/file.h"

#include <fcntl.h>
#include <unistd.h>

void fill_standard_streams(void)
{
    int stand_in;
    do
        stand_in = open("/dev/null", O_RDWR | O_CLOEXEC);
    while (stand_in >= 0 && stand_in <= STDERR_FILENO);
    close_indirect(&stand_in);
}

static bool is_among(int64_t descriptor, const int *kept, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (kept[i] == descriptor)
            return true;
    return false;
}

void close_descriptors_except(const int *kept, size_t count)
{
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        if (!is_among(stream, kept, count))
            close(stream);
    fill_standard_streams();
    AUTO_CLOSEDIR DIR *listing = opendir("/proc/self/fd");
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        int64_t number;
        if (parse_integer(entry->d_name, &number) && number > STDERR_FILENO &&
            !is_among(number, kept, count) && number != dirfd(listing))
            close((int)number);
    }
}
