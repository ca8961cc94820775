/* Needs only the driver, which compiles the kernels for whichever GPU it finds. */
#include "cli/known_gpu_work/known_gpu_work.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define QUOTED(number) #number
#define TEXT_OF(macro) QUOTED(macro)

/* The result is never negative, but the compiler cannot know, and so keeps every step. */
#define KERNEL(name, setup, step, result)                                                          \
    ".visible .entry " name "() {\n"                                                               \
    ".reg .pred p; .reg .b32 i, t; .reg .f64 d; .reg .f32 f<4>;\n"                                 \
    "mov.u32 t, %tid.x; mov.u32 i, 0; " setup "\n"                                                 \
    "again: " step "\n"                                                                            \
    "add.u32 i, i, 1; setp.lt.u32 p, i, " TEXT_OF(KNOWN_STEPS) "; @p bra again;\n" result "\n"     \
                                                               "@p trap; ret; }\n"

static const char *const names[] = {"fp64", "fp32", "bf16"};
static const char *const codes[] = {
    KERNEL("fp64", "cvt.rn.f64.u32 d, t;", "fma.rn.f64 d, d, d, d;", "setp.lt.f64 p, d, 0.0;"),
    KERNEL("fp32", "cvt.rn.f32.u32 f0, t;", "fma.rn.f32 f0, f0, f0, f0;",
           "setp.lt.f32 p, f0, 0.0;"),
    KERNEL("bf16", "mov.f32 f0, 0.0; mov.f32 f1, 0.0; mov.f32 f2, 0.0; mov.f32 f3, 0.0;",
           "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {f0, f1, f2, f3}, {t, t, t, t}, "
           "{t, t}, {f0, f1, f2, f3};",
           "setp.lt.f32 p, f0, 0.0;"),
};
enum { KERNEL_COUNT = sizeof names / sizeof *names };

static void *driver;

/* Every argument of these calls travels in an integer register, or on the stack as one would. */
#define CALL(name, ...) check(name, ((int (*)(void *, ...))find(name))(__VA_ARGS__))

static void *find(const char *name)
{
    void *function = driver ? dlsym(driver, name) : NULL;
    if (!function) {
        fprintf(stderr, "libcuda.so.1 with %s cannot be loaded\n", name);
        exit(EXIT_FAILURE);
    }
    return function;
}

static void check(const char *name, int status)
{
    if (status) {
        fprintf(stderr, "%s gave CUDA error %d\n", name, status);
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    void *context = NULL, *module = NULL, *kernels[KERNEL_COUNT];
    driver = dlopen("libcuda.so.1", RTLD_LAZY);
    CALL("cuInit", NULL);
    CALL("cuDevicePrimaryCtxRetain", &context, 0);
    CALL("cuCtxSetCurrent", context);
    for (int i = 0; i < KERNEL_COUNT; i++) {
        char text[1024];
        snprintf(text, sizeof text, ".version 7.0\n.target sm_80\n.address_size 64\n%s", codes[i]);
        CALL("cuModuleLoadData", &module, text);
        CALL("cuModuleGetFunction", &kernels[i], module, names[i]);
    }
    for (int launch = 0; launch < KNOWN_LAUNCHES; launch++)
        for (int i = 0; i < KERNEL_COUNT; i++)
            CALL("cuLaunchKernel", kernels[i], KNOWN_BLOCKS, 1, 1, KNOWN_THREADS, 1, 1, 0, NULL,
                 NULL, NULL);
    CALL("cuStreamSynchronize", NULL);
    return EXIT_SUCCESS;
}
