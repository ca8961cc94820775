#pragma once

#include <stddef.h>

/* Gives closed standard streams a stand-in that no exec inherits, so that nothing of ours takes
 * their numbers. */
void fill_standard_streams(void);

/* Closes every descriptor but those kept, among which -1 may be. A helper that held the job's pipes
 * open would keep their readers waiting. */
void close_descriptors_except(const int *kept, size_t count);
