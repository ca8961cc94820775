#pragma once

/* Gives closed standard streams a stand-in that no exec inherits, so that nothing of ours takes
 * their numbers. */
void fill_standard_streams(void);

/* Closes every descriptor but three, any of which may be -1. A helper that held the job's pipes
 * open would keep their readers waiting. */
void close_descriptors_except(int first, int second, int third);
