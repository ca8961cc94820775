/* cmocka, the headers that it needs first, and seeded random numbers. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/hash.h"
#include "base/macros.h"

#define TEST(name) static void name(void **state UNUSED)

static inline uint64_t next_random(uint64_t *seed)
{
    return hash_mix(*seed += 0x9e3779b97f4a7c15);
}
