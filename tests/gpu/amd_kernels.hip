// Kernels whose counts follow from arithmetic, for validate_amd.py.
//
//   amd_kernels                  lists the kernels
//   amd_kernels NAME expect      prints lines of METRIC VALUE TOLERANCE, for metrics of one pass
//   amd_kernels NAME             runs it
//
// Every launch has whole wavefronts, and the data comes from the host, so that no other
// floating-point instruction runs on the GPU.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

constexpr int THREADS = 1 << 24, BLOCK = 256, LAUNCHES = 100, PER_ROW = 8, STEPS = 16;
constexpr double LANES = 1.0 * THREADS * LAUNCHES, WAVES = LANES / 64;

template <class T> using four = T __attribute__((ext_vector_type(4)));

__device__ int thread_number()
{
    return blockIdx.x * BLOCK + threadIdx.x;
}

__global__ void copy(double *a, const double *b)
{
    a[thread_number()] = b[thread_number()];
}

__global__ void triad64(double *a, const double *b, const double *c, double scale)
{
    int i = thread_number();
    a[i] = __builtin_fma(scale, c[i], b[i]);
}

__global__ void triad32(float *a, const float *b, const float *c, float scale)
{
    int i = thread_number();
    a[i] = __builtin_fmaf(scale, c[i], b[i]);
}

// Each step multiplies 16 x 4 by 4 x 16.
__global__ void mfma64(four<double> *a, double x)
{
    four<double> sum = {};
    for (int step = 0; step < STEPS; step++)
        sum = __builtin_amdgcn_mfma_f64_16x16x4f64(x, x, sum, 0, 0, 0);
    a[thread_number()] = sum;
}

// Each step multiplies 16 x 16 by 16 x 16.
__global__ void mfma16(four<float> *a, const four<_Float16> *b)
{
    four<_Float16> x = b[thread_number()];
    four<float> sum = {};
    for (int step = 0; step < STEPS; step++)
        sum = __builtin_amdgcn_mfma_f32_16x16x16f16(x, x, sum, 0, 0, 0);
    a[thread_number()] = sum;
}

__global__ void sparse(double *y, const int *starts, const int *columns, const double *values,
                       const double *x)
{
    int row = thread_number();
    double sum = 0;
    for (int i = starts[row]; i < starts[row + 1]; i++)
        sum = __builtin_fma(values[i], x[columns[i]], sum);
    y[row] = sum;
}

static void check(hipError_t status)
{
    if (status != hipSuccess) {
        fprintf(stderr, "HIP: %s\n", hipGetErrorString(status));
        exit(1);
    }
}

template <class T> static T *on_gpu(const std::vector<T> &items)
{
    T *copy;
    check(hipMalloc(&copy, items.size() * sizeof(T)));
    check(hipMemcpy(copy, items.data(), items.size() * sizeof(T), hipMemcpyHostToDevice));
    return copy;
}

template <class T> static T *zeros(size_t count = THREADS)
{
    return reinterpret_cast<T *>(on_gpu(std::vector<char>(count * sizeof(T))));
}

template <class Kernel, class... Arguments> static void launch(Kernel kernel, Arguments... arguments)
{
    for (int i = 0; i < LAUNCHES; i++)
        hipLaunchKernelGGL(kernel, dim3(THREADS / BLOCK), dim3(BLOCK), 0, 0, arguments...);
    check(hipGetLastError());
    check(hipDeviceSynchronize());
}

static void run_sparse()
{
    std::vector<int> starts(THREADS + 1), columns(THREADS * PER_ROW);
    for (int row = 0; row <= THREADS; row++)
        starts[row] = row * PER_ROW;
    for (int i = 0; i < THREADS * PER_ROW; i++)
        columns[i] = (i / PER_ROW + i % PER_ROW * 1021) % THREADS;
    launch(sparse, zeros<double>(), on_gpu(starts), on_gpu(columns), zeros<double>(columns.size()),
           zeros<double>());
}

static void run_copy()
{
    launch(copy, zeros<double>(), zeros<double>());
}

struct expectation {
    const char *metric;
    double value, tolerance;
};

static const struct {
    const char *name;
    void (*run)();
    std::vector<expectation> expected;
} kernels[] = {
    {"copy", run_copy, {{"gpu.flops.fp64", 0, 0}, {"gpu.hbm.bytes_read", 8 * LANES, 0.1}}},
    {"triad64",
     [] { launch(triad64, zeros<double>(), zeros<double>(), zeros<double>(), 3.0); },
     {{"gpu.instructions.fp64.fma", WAVES, 0},
      {"gpu.flops.fp64", 2 * LANES, 0},
      {"gpu.hbm.bytes_written", 8 * LANES, 0.1}}},
    {"triad32",
     [] { launch(triad32, zeros<float>(), zeros<float>(), zeros<float>(), 3.0F); },
     {{"gpu.instructions.fp32.fma", WAVES, 0}, {"gpu.flops.fp32", 2 * LANES, 0}}},
    {"mfma64",
     [] { launch(mfma64, zeros<four<double>>(), 1.0); },
     {{"gpu.instructions.fp64.mfma", STEPS * WAVES, 0},
      {"gpu.flops.fp64.matrix", 2 * 16 * 16 * 4 * STEPS * WAVES, 0}}},
    {"mfma16",
     [] { launch(mfma16, zeros<four<float>>(), zeros<four<_Float16>>()); },
     {{"gpu.instructions.fp16.mfma", STEPS * WAVES, 0},
      {"gpu.flops.fp16.matrix", 2 * 16 * 16 * 16 * STEPS * WAVES, 0}}},
    {"sparse",
     run_sparse,
     {{"gpu.instructions.fp64.fma", PER_ROW * WAVES, 0}, {"gpu.flops.fp64", 2 * PER_ROW * LANES, 0}}},
};

int main(int argc, char **argv)
{
    for (const auto &kernel : kernels) {
        if (argc == 1)
            puts(kernel.name);
        else if (strcmp(argv[1], kernel.name) != 0)
            continue;
        else if (argc == 2)
            kernel.run();
        else
            for (const expectation &expected : kernel.expected)
                printf("%s %.0f %g\n", expected.metric, expected.value, expected.tolerance);
    }
    return 0;
}
