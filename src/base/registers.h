/* A thread's registers, indexed as DWARF numbers them. */
#pragma once

#include <stdint.h>

#if defined(__x86_64__)
enum { REGISTER_FP = 6, REGISTER_SP = 7, REGISTER_PC = 16, REGISTER_RETURN = 16, REGISTER_COUNT };
#elif defined(__aarch64__)
enum { REGISTER_FP = 29, REGISTER_RETURN = 30, REGISTER_SP = 31, REGISTER_PC = 32, REGISTER_COUNT };
#else
#error "flopsight supports x86-64 and arm64"
#endif

struct registers {
    uint64_t values[REGISTER_COUNT];
};
