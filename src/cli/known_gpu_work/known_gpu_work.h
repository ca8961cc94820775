/* The arithmetic that the program beside this file does on the first GPU, for `doctor` to count. */
#pragma once

#define KNOWN_GPU_WORK_PROGRAM "lib/flopsight/known-gpu-work"
#define KNOWN_LAUNCHES 40
#define KNOWN_BLOCKS 1024
#define KNOWN_THREADS 128
#define KNOWN_STEPS 1000

/* A step is one FMA a thread, or one 16 x 8 x 16 product a warp. */
#define KNOWN_VECTOR_FLOPS (2.0 * KNOWN_STEPS * KNOWN_THREADS * KNOWN_BLOCKS * KNOWN_LAUNCHES)
#define KNOWN_TENSOR_FLOPS (KNOWN_VECTOR_FLOPS / 32 * 16 * 8 * 16)
