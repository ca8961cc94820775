// GPU work of known size: kernels CASE [COUNT]. Prints one line of JSON, with the operations that
// arithmetic predicts, a checksum of the results and the time of a settled iteration.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <vector>

#define CHECK(call)                                                                                \
    do {                                                                                           \
        if (int status = (int)(call)) {                                                            \
            fprintf(stderr, "%s gave %d\n", #call, status);                                        \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

constexpr int BLOCK = 256, SIDE = 2048;
constexpr size_t BUFFER_BYTES = 256 << 20;
static void *a, *b, *c;
static std::map<std::string, double> results;

__device__ int thread_index()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

// The rounding intrinsics keep the compiler from fusing or splitting operations.
#define TRIAD(name, type, expression)                                                              \
    __global__ void name(type *out, const type *left, const type *right, type s)                   \
    {                                                                                              \
        type x = left[thread_index()], y = right[thread_index()];                                  \
        out[thread_index()] = expression;                                                          \
    }
TRIAD(fma64, double, __fma_rn(s, x, y))
TRIAD(both64, double, __dadd_rn(__dmul_rn(s, x), y))
TRIAD(add64, double, __dadd_rn(x, y))
TRIAD(multiply64, double, __dmul_rn(x, y))
TRIAD(fma32, float, __fmaf_rn(s, x, y))
TRIAD(both32, float, __fadd_rn(__fmul_rn(s, x), y))
TRIAD(add32, float, __fadd_rn(x, y))
TRIAD(multiply32, float, __fmul_rn(x, y))

// Every byte stays under 0x40, which is a small finite number in each format.
__global__ void fill(uint32_t *words, uint32_t seed)
{
    words[thread_index()] = (thread_index() * 2654435761U + seed) & 0x0f0f0f0f | 0x30303030;
}

__global__ void sparse_product(double *out, const double *values, const double *x, int rows)
{
    int row = thread_index();
    double sum = 0;
    for (int k = 0; k <= row % 16; k++)
        sum = __fma_rn(values[row * 16 + k], x[(row + k * 7919) % rows], sum);
    out[row] = sum;
}

__global__ void chain(float *out, const float *in, int length)
{
    float x = in[thread_index()];
    for (int i = 0; i < length; i++)
        x = __fmaf_rn(x, 0.999f, 0.25f);
    out[thread_index()] = x;
}

__global__ void chain16(__half2 *out, const __half2 *in)
{
    __half2 x = in[thread_index()], y = x;
    for (int i = 0; i < 1000; i++)
        x = __hfma2(x, y, y);
    out[thread_index()] = x;
}

// Its work is in device memory, where no profiler can see it.
__global__ void varying(double *out, const int *length)
{
    double x = out[thread_index()];
    for (int i = 0; i < *length; i++)
        x = __fma_rn(x, 0.5, 0.25);
    out[thread_index()] = x;
}

__global__ void tiny()
{
}

__global__ void meet(volatile int *mine, volatile int *other, int round, int *runs)
{
    *mine = round;
    __threadfence_system();
    while (*other < round) {
    }
    ++*runs;
}

static cublasHandle_t blas()
{
    static cublasHandle_t handle;
    if (!handle)
        CHECK(cublasCreate(&handle));
    return handle;
}

template <class Scalar>
static void product(cudaDataType in, cudaDataType out, cublasComputeType_t compute, int k = SIDE)
{
    Scalar one = 1, zero = 0;
    CHECK(cublasGemmEx(blas(), CUBLAS_OP_T, CUBLAS_OP_N, SIDE, SIDE, k, &one, a, in, k, b, in, k,
                       &zero, c, out, SIDE, compute, CUBLAS_GEMM_DEFAULT));
}

static void product_fp8()
{
    static cublasLtMatmulDesc_t operation;
    static cublasLtMatrixLayout_t in, out;
    float one = 1, zero = 0;
    cublasOperation_t transpose = CUBLAS_OP_T;
    if (!operation) {
        CHECK(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
        CHECK(cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, &transpose,
                                             sizeof transpose));
        CHECK(cublasLtMatrixLayoutCreate(&in, CUDA_R_8F_E4M3, SIDE, SIDE, SIDE));
        CHECK(cublasLtMatrixLayoutCreate(&out, CUDA_R_16BF, SIDE, SIDE, SIDE));
    }
    CHECK(cublasLtMatmul((cublasLtHandle_t)blas(), operation, &one, a, in, b, in, &zero, c, out, c,
                         out, nullptr, (char *)c + BUFFER_BYTES / 2, 32 << 20, nullptr));
}

template <class T>
static void triad(void (*kernel)(T *, const T *, const T *, T), int elements,
                  cudaStream_t stream = nullptr)
{
    kernel<<<elements / BLOCK, BLOCK, 0, stream>>>((T *)c, (T *)a, (T *)b, 3);
}

// The median of the last ten of twenty batches is the settled time.
static void repeat(int count, const std::function<void()> &iteration)
{
    int batch_count = std::min(count, 20);
    std::vector<double> batches;
    for (int batch = 0; batch < batch_count; batch++) {
        int size = count / batch_count + (batch < count % batch_count);
        auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < size; i++)
            iteration();
        CHECK(cudaDeviceSynchronize());
        std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
        batches.push_back(took.count() / size);
    }
    std::sort(batches.begin() + batch_count / 2, batches.end());
    results["settled_seconds"] = batches[batch_count * 3 / 4];
}

static void run_vectors(int count)
{
    constexpr int n = 1 << 24, rows = 1 << 20;
    repeat(count, [] {
        for (auto kernel : {fma64, both64, add64, multiply64})
            triad(kernel, n);
        for (auto kernel : {fma32, both32, add32, multiply32})
            triad(kernel, n);
        sparse_product<<<rows / BLOCK, BLOCK>>>((double *)c, (double *)a, (double *)b, rows);
        chain16<<<rows / BLOCK, BLOCK>>>((__half2 *)c + n, (__half2 *)a);
    });
    results["elements"] = (double)n * count;
    results["nonzeros"] = rows / 16.0 * (16 * 17 / 2) * count;
    results["half_fmas"] = rows * 1000.0 * 2 * count;
}

static void run_products(int count)
{
    repeat(count, [] {
        product<double>(CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F);
        product<float>(CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32);
        product<float>(CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_32F);
        // Two sizes that one kernel serves with one grid.
        product<float>(CUDA_R_16BF, CUDA_R_16BF, CUBLAS_COMPUTE_32F);
        product<float>(CUDA_R_16BF, CUDA_R_16BF, CUBLAS_COMPUTE_32F, 2 * SIDE);
        product<int>(CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I);
        product_fp8();
    });
    results["product_flops"] = 2.0 * SIDE * SIDE * SIDE * count;
}

static void run_varying(int count)
{
    constexpr int threads = 1 << 20;
    uint32_t state = 1;
    repeat(count, [&] {
        state = state * 1664525 + 1013904223;
        int length = 500 + (state >> 16) % 4000;
        CHECK(cudaMemcpy(b, &length, sizeof length, cudaMemcpyHostToDevice));
        varying<<<threads / BLOCK, BLOCK>>>((double *)c, (int *)b);
        results["fp64"] += 2.0 * length * threads;
    });
}

static void run_loop(int count)
{
    repeat(count, [] {
        triad(fma64, 1 << 25);
        chain<<<4096, BLOCK>>>((float *)c, (float *)a, 1000);
        product<double>(CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F);
        product<float>(CUDA_R_16BF, CUDA_R_16BF, CUBLAS_COMPUTE_32F);
    });
}

// Each launch reads what the one before wrote, so a replay would change the checksum.
static void run_graph(int count)
{
    constexpr int n = 1 << 22;
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    fma64<<<n / BLOCK, BLOCK, 0, stream>>>((double *)c, (double *)a, (double *)c, 3);
    add64<<<n / BLOCK, BLOCK, 0, stream>>>((double *)c, (double *)b, (double *)c, 3);
    fma32<<<n / BLOCK, BLOCK, 0, stream>>>((float *)c + 2 * n, (float *)a, (float *)c + 2 * n, 3);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph, 0));
    repeat(count, [&] { CHECK(cudaGraphLaunch(executable, stream)); });
    results["fp64"] = 3.0 * n * count;
    results["fp32"] = 2.0 * n * count;
}

// Kernels that wait for one on another stream, and for the host.
static void run_meetings(int count)
{
    int *flags, round = 0;
    cudaStream_t streams[2];
    CHECK(cudaHostAlloc(&flags, 4 * sizeof *flags, cudaHostAllocMapped));
    std::fill(flags, flags + 4, 0);
    for (auto &stream : streams)
        CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    repeat(count, [&] {
        meet<<<1, 1, 0, streams[0]>>>(flags, flags + 1, ++round, flags + 2);
        meet<<<1, 1, 0, streams[1]>>>(flags + 1, flags, round, flags + 3);
        CHECK(cudaDeviceSynchronize());
        meet<<<1, 1, 0, streams[0]>>>(flags, flags + 1, ++round, flags + 2);
        *(volatile int *)(flags + 1) = round;
        CHECK(cudaDeviceSynchronize());
    });
    results["runs"] = flags[2] + flags[3];
}

static void run_tiny(int count)
{
    repeat(count, [] { tiny<<<1, 1>>>(); });
}

static uint64_t checksum()
{
    std::vector<uint64_t> words(BUFFER_BYTES / 4 / sizeof(uint64_t));
    CHECK(cudaMemcpy(words.data(), c, BUFFER_BYTES / 4, cudaMemcpyDeviceToHost));
    uint64_t sum = 0;
    for (uint64_t word : words)
        sum = sum * 1099511628211 + word;
    return sum;
}

int main(int argc, char **argv)
{
    const std::map<std::string, void (*)(int)> cases = {
        {"vectors", run_vectors}, {"products", run_products}, {"varying", run_varying},
        {"loop", run_loop},       {"graph", run_graph},       {"meetings", run_meetings},
        {"tiny", run_tiny},
    };
    if (argc < 2 || !cases.count(argv[1]))
        return 2;
    uint32_t seed = 0;
    for (void **buffer : {&a, &b, &c}) {
        CHECK(cudaMalloc(buffer, BUFFER_BYTES));
        fill<<<BUFFER_BYTES / 4 / BLOCK, BLOCK>>>((uint32_t *)*buffer, seed += 0x01020304);
    }
    cases.at(argv[1])(argc > 2 ? atoi(argv[2]) : 100);
    printf("{\"checksum\": \"%016lx\"", checksum());
    for (const auto &[name, value] : results)
        printf(", \"%s\": %.17g", name.c_str(), value);
    puts("}");
}
