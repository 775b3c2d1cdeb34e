/* A stand-in for the CUDA libraries, enough for MXNet's GPU build to train with no GPU.
 * Device memory is host memory, copies are real, and kernels only take time: see README.md.
 * A function names its arguments up to the last that it needs; x86-64 lets the caller pass more.
 * build.py turns every function that is missing here into a stub that reports success. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>

#include "standin.h"

#define ALIAS(name, target) extern __typeof__(target) name __attribute__((alias(#target)))
#define COUNT(counter, amount) __atomic_add_fetch(&(counter), amount, __ATOMIC_RELAXED)

enum { OK = 0, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101, NOT_READY = 600 };
enum { PAGE = 4096 };

/* The modelled GPU, in nanoseconds. */
static const double EVENT_NS = 2e3, KERNEL_NS = 3e3, COPY_NS = 5e3, RNN_STEP_NS = 1e4, AUTOTUNE_NS = 1e7, AUTOTUNE_TRIALS = 8;
static const double FLOPS_PER_NS = 1e4, ELEMENTS_PER_NS = 50, LINK_BYTES_PER_NS = 12, MEMORY_BYTES_PER_NS = 300;

struct Ledger standin_ledger;
struct Knobs standin_knobs;

static double setting(const char *name, double otherwise) { return getenv(name) ? atof(getenv(name)) : otherwise; }

__attribute__((constructor)) static void read_settings(void) {
    standin_knobs.gpus = standin_cards();
    standin_knobs.others_bytes = setting("STANDIN_OTHERS_MB", 0) * 1e6;
    standin_knobs.memory_bytes = setting("STANDIN_MEMORY_MB", 16000) * 1e6;
    standin_knobs.sync_ns = setting("STANDIN_SYNC_US", 10) * 1e3;
    standin_knobs.overlap = setting("STANDIN_OVERLAP", 0);
    standin_knobs.slow_factor = 1;
}

/* ---- Time. Work is booked on a stream and returns at once; only a sync waits. ---- */

typedef struct { int gpu; int64_t done; } Stream;
typedef struct { int rank, dims[8]; } Shape;

static struct { int64_t kernels_done, link_done; Stream fallback; } gpus[MAX_GPUS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread int current;

static int64_t later(int64_t a, int64_t b) { return a > b ? a : b; }

static int64_t now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000000 + t.tv_nsec;
}

/* Spins through the shortest waits, which a sleep would overshoot, and sleeps through the others. */
static void wait_until(int64_t end) {
    static __thread int precise;
    if (!precise++) prctl(PR_SET_TIMERSLACK, 1);
    struct timespec t = {end / 1000000000, end % 1000000000};
    for (int64_t left; (left = end - now()) > 0;)
        if (left > 30000) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &t, NULL);
}

/* The default streams come as the handles 0, 1 and 2. */
static Stream *resolve(Stream *stream) {
    if ((uintptr_t)stream > 2) return stream;
    gpus[current].fallback.gpu = current;
    return &gpus[current].fallback;
}

/* Books time after the stream's earlier work and, unless streams overlap, after all work on that engine. */
static void book(Stream *stream, int64_t *engine_done, double ns) {
    pthread_mutex_lock(&lock);
    int64_t start = later(later(now(), stream->done), standin_knobs.overlap ? 0 : *engine_done);
    stream->done = start + (int64_t)ns;
    *engine_done = later(*engine_done, stream->done);
    pthread_mutex_unlock(&lock);
}

/* slow_kernel is looked for in a label such as "cudnnConvolutionForward 32x64x56x56". */
static int is_slowed(int gpu, const char *name, const Shape *shape) {
    if (standin_knobs.slow_factor == 1 || (standin_knobs.slow_gpu >= 0 && standin_knobs.slow_gpu != gpu)) return 0;
    if (!shape) return strstr(name, standin_knobs.slow_kernel) != NULL;
    char label[256];
    int length = sprintf(label, "%s", name);
    for (int i = 0; i < shape->rank; i++) length += sprintf(label + length, i ? "x%d" : " %d", shape->dims[i]);
    return strstr(label, standin_knobs.slow_kernel) != NULL;
}

static int kernel(Stream *stream, const char *name, const Shape *shape, double ns) {
    stream = resolve(stream);
    ns = (KERNEL_NS + ns) * (is_slowed(stream->gpu, name, shape) ? standin_knobs.slow_factor : 1);
    COUNT(standin_ledger.gpu[stream->gpu].kernels, 1);
    COUNT(standin_ledger.gpu[stream->gpu].busy_ns, (int64_t)ns);
    book(stream, &gpus[stream->gpu].kernels_done, ns);
    return OK;
}

static int synchronize(int gpu, int64_t done) {
    COUNT(standin_ledger.gpu[gpu].syncs, 1);
    wait_until(later(now(), done) + standin_knobs.sync_ns);
    return OK;
}

/* As the first call that needs a GPU does. */
static void create_context(void) {
    standin_initialize();
    standin_ledger.gpu[current].contexts = 1;
}

int cudaStreamCreate(Stream **stream) {
    create_context();
    *stream = calloc(1, sizeof **stream);
    (*stream)->gpu = current;
    return OK;
}
int cudaStreamDestroy(Stream *stream) { free(stream); return OK; }
int cudaStreamSynchronize(Stream *stream) { return synchronize(resolve(stream)->gpu, resolve(stream)->done); }
int cudaDeviceSynchronize(void) {
    return synchronize(current, later(gpus[current].kernels_done, gpus[current].link_done));
}

/* ---- Events. One is reached when the work before it on its stream is done. ---- */

typedef struct { int64_t time; } Event;

int cuEventCreate(Event **event) {
    COUNT(standin_ledger.gpu[current].events_made, 1);
    *event = calloc(1, sizeof **event);
    return OK;
}
int cuEventRecord(Event *event, Stream *stream) {
    stream = resolve(stream);
    COUNT(standin_ledger.gpu[stream->gpu].events, 1);
    wait_until(now() + EVENT_NS);
    event->time = later(now(), stream->done);
    return OK;
}
int cuEventElapsedTime(float *milliseconds, Event *start, Event *end) {
    *milliseconds = (end->time - start->time) / 1e6;
    return end->time > now() ? NOT_READY : OK;
}
int cuStreamIsCapturing(Stream *stream, int *status) { *status = 0; return OK; }

/* ---- Devices ---- */

int cudaGetDeviceCount(int *count) { standin_initialize(); *count = standin_knobs.gpus; return OK; }
int cudaGetDevice(int *gpu) { *gpu = current; return OK; }
int cudaSetDevice(int gpu) {
    standin_initialize();
    if (gpu < 0 || gpu >= standin_knobs.gpus) return INVALID_DEVICE;
    current = gpu;
    return OK;
}
int cudaDriverGetVersion(int *version) { *version = 11020; return OK; }
int cudaDeviceCanAccessPeer(int *can, int gpu, int peer) { *can = gpu != peer; return OK; }
int cudaDeviceGetP2PAttribute(int *value) { *value = 1; return OK; }
int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks) { *blocks = 4; return OK; }

int cudaDeviceGetAttribute(int *value, int attribute) {
    enum { THREADS = 1, GRID_X = 5, WARP = 10, PROCESSORS = 16, MAJOR = 75, SHARED_MEMORY = 81 };
    static const int values[128] = {
        [THREADS] = 1024, [GRID_X] = INT32_MAX, [WARP] = 32, [PROCESSORS] = 80, [MAJOR] = 7, [SHARED_MEMORY] = 98304};
    *value = (unsigned)attribute < 128 ? values[attribute] : 0;
    return OK;
}

/* Of these two structures, only the integers that MXNet reads are set, by their index. */
int cudaGetDeviceProperties(int *properties) {
    enum { THREADS = 80, GRID_X = 84, MAJOR = 90, PROCESSORS = 97 };
    memset(properties, 0, (PROCESSORS + 1) * sizeof(int));
    properties[THREADS] = 1024, properties[GRID_X] = INT32_MAX, properties[MAJOR] = 7, properties[PROCESSORS] = 80;
    return OK;
}
int cudaFuncGetAttributes(int *attributes) {
    enum { THREADS = 6, PTX_VERSION = 8 };
    attributes[THREADS] = 1024, attributes[PTX_VERSION] = 70;
    return OK;
}

const char *cudaGetErrorString(int error) {
    return error == OUT_OF_MEMORY ? "out of memory" : error == INVALID_DEVICE ? "invalid device ordinal" : "no error";
}
ALIAS(cudaGetErrorName, cudaGetErrorString);
ALIAS(cudnnGetErrorString, cudaGetErrorString);
ALIAS(nvrtcGetErrorString, cudaGetErrorString);

/* ---- Memory. Pages that no copy touches cost the host nothing. ---- */

typedef struct { int64_t size; int gpu; } Block; /* on the page before the memory */

int cudaMalloc(void **memory, int64_t size) {
    __typeof__(standin_ledger.gpu[0]) *gpu = &standin_ledger.gpu[current];
    Block *block = MAP_FAILED;
    create_context();
    pthread_mutex_lock(&lock);
    if (standin_knobs.others_bytes + gpu->used_bytes + size <= standin_knobs.memory_bytes)
        block = mmap(NULL, PAGE + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (block == MAP_FAILED) {
        gpu->failed_allocations++;
    } else {
        *block = (Block){size, current};
        *memory = (char *)block + PAGE;
        gpu->peak_bytes = later(gpu->peak_bytes, COUNT(gpu->used_bytes, size));
    }
    pthread_mutex_unlock(&lock);
    return block == MAP_FAILED ? OUT_OF_MEMORY : OK;
}

int cudaFree(char *memory) {
    if (!memory) return OK;
    Block *block = (Block *)(memory - PAGE);
    COUNT(standin_ledger.gpu[block->gpu].used_bytes, -block->size);
    munmap(block, PAGE + block->size);
    return OK;
}

int cudaMallocPitch(void **memory, size_t *pitch, size_t width, size_t height) {
    *pitch = width;
    return cudaMalloc(memory, width * height);
}
int cudaMemGetInfo(size_t *available, size_t *total) {
    create_context();
    *total = standin_knobs.memory_bytes;
    *available = later(0, (int64_t)*total - standin_knobs.others_bytes - standin_ledger.gpu[current].used_bytes);
    return OK;
}
int cudaHostAlloc(void **memory, size_t size) { return posix_memalign(memory, PAGE, size) ? OUT_OF_MEMORY : OK; }
int cudaFreeHost(void *memory) { free(memory); return OK; }

int cudaMemsetAsync(void *memory, int value, size_t size, Stream *stream) {
    kernel(stream, __func__, NULL, size / MEMORY_BYTES_PER_NS);
    memset(memory, value, size);
    return OK;
}

/* ---- Copies ---- */

static void book_copy(Stream *stream, int direction, size_t size) {
    stream = resolve(stream);
    COUNT(standin_ledger.copies[direction], 1);
    COUNT(standin_ledger.bytes[direction], size);
    if (direction == WITHIN_GPU) kernel(stream, "cudaMemcpy", NULL, size / MEMORY_BYTES_PER_NS);
    else book(stream, &gpus[stream->gpu].link_done, COPY_NS + size / LINK_BYTES_PER_NS);
}

int cudaMemcpy2DAsync(char *to, size_t to_pitch, const char *from, size_t from_pitch, size_t width, size_t height,
                      int kind, Stream *stream) {
    static const int directions[] = {[1] = CPU_TO_GPU, [2] = GPU_TO_CPU, [3] = WITHIN_GPU};
    if (kind >= 1 && kind <= 3) book_copy(stream, directions[kind], width * height);
    for (size_t row = 0; row < height; row++) memmove(to + row * to_pitch, from + row * from_pitch, width);
    return OK;
}
int cudaMemcpyAsync(char *to, const char *from, size_t size, int kind, Stream *stream) {
    return cudaMemcpy2DAsync(to, size, from, size, size, 1, kind, stream);
}
int cudaMemcpy(char *to, const char *from, size_t size, int kind) {
    cudaMemcpyAsync(to, from, size, kind, NULL);
    return cudaDeviceSynchronize();
}
int cudaMemcpyPeerAsync(char *to, int to_gpu, const char *from, int from_gpu, size_t size, Stream *stream) {
    book_copy(stream, to_gpu == from_gpu ? WITHIN_GPU : GPU_TO_GPU, size);
    memmove(to, from, size);
    return OK;
}

/* ---- MXNet's own kernels, which take time by their number of threads ---- */

typedef struct { unsigned x, y, z; } Dim3;
typedef struct { const void *function; const char *name; } Registered;

static __thread struct { Dim3 grid, block; size_t shared; Stream *stream; } pending;

static Registered *slot(const void *function) {
    enum { BITS = 19 }; /* several times the number of kernels in libmxnet.so */
    static Registered table[1 << BITS];
    size_t i = (uintptr_t)function * 0x9E3779B97F4A7C15u >> (64 - BITS);
    while (table[i].function && table[i].function != function) i = (i + 1) % (1 << BITS);
    return &table[i];
}

void *__cudaRegisterFatBinary(void *binary) { return binary; }
void __cudaRegisterFunction(void *binary, const void *function, const char *name) {
    *slot(function) = (Registered){function, name};
}
int __cudaPushCallConfiguration(Dim3 grid, Dim3 block, size_t shared, Stream *stream) {
    pending.grid = grid, pending.block = block, pending.shared = shared, pending.stream = stream;
    return OK;
}
int __cudaPopCallConfiguration(Dim3 *grid, Dim3 *block, size_t *shared, Stream **stream) {
    *grid = pending.grid, *block = pending.block, *shared = pending.shared, *stream = pending.stream;
    return OK;
}

static double volume(Dim3 size) { return (double)size.x * size.y * size.z; }

int cudaLaunchKernel(const void *function, Dim3 grid, Dim3 block, void **arguments, size_t shared, Stream *stream) {
    const char *name = slot(function)->name ?: "";
    /* The one result that is computed: unless gradients are finite, AMP skips every update. */
    if (strstr(name, "AllFiniteGPUKernel")) **(float **)arguments[strstr(name, "MultiAllFinite") ? 1 : 2] = 1;
    return kernel(stream, name, NULL, volume(grid) * volume(block) / ELEMENTS_PER_NS);
}

/* ---- Fused pointwise kernels, which MXNet compiles as it runs ---- */

int nvrtcGetPTXSize(void *program, size_t *size) { *size = 2; return OK; }
int nvrtcGetPTX(void *program, char *text) { strcpy(text, " "); return OK; }
int nvrtcGetProgramLogSize(void *program, size_t *size) { *size = 1; return OK; }
int nvrtcGetLoweredName(void *program, const char *name, const char **lowered) { *lowered = "FusedKernel"; return OK; }
int cuModuleGetFunction(const char **function) { *function = "FusedKernel"; return OK; }
int cuLaunchKernel(const char *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x, unsigned y,
                   unsigned z, unsigned shared, Stream *stream) {
    double threads = volume((Dim3){grid_x, grid_y, grid_z}) * volume((Dim3){x, y, z});
    return kernel(stream, function, NULL, threads / ELEMENTS_PER_NS);
}

/* ---- Handles and descriptors of cuBLAS and cuDNN: one structure serves for all ---- */

typedef struct {
    Stream *stream;
    Shape shape;
    struct { int hidden, layers, directions, gates, projection; double weights; } rnn;
} Object;
typedef const void *Unused;

static int create(Object **object) { *object = calloc(1, sizeof **object); return OK; }
static int destroy(Object *object) { free(object); return OK; }
#define OBJECT(creator, destroyer) ALIAS(creator, create); ALIAS(destroyer, destroy)
OBJECT(cublasCreate_v2, cublasDestroy_v2);
OBJECT(cudnnCreate, cudnnDestroy);
OBJECT(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
OBJECT(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor);
OBJECT(cudnnCreateRNNDescriptor, cudnnDestroyRNNDescriptor);
OBJECT(cudnnCreateRNNDataDescriptor, cudnnDestroyRNNDataDescriptor);

int cudnnSetStream(Object *handle, Stream *stream) { handle->stream = stream; return OK; }
ALIAS(cublasSetStream_v2, cudnnSetStream);
size_t cudnnGetVersion(void) { return 8101; }

int cudnnSetTensorNdDescriptor(Object *tensor, int type, int rank, const int *dims) {
    tensor->shape.rank = rank;
    memcpy(tensor->shape.dims, dims, rank * sizeof *dims);
    return OK;
}
int cudnnSetFilterNdDescriptor(Object *filter, int type, int format, int rank, const int *dims) {
    return cudnnSetTensorNdDescriptor(filter, type, rank, dims);
}
int cudnnSetTensor4dDescriptor(Object *tensor, int format, int type, int n, int c, int h, int w) {
    tensor->shape = (Shape){4, {n, c, h, w}};
    return OK;
}
ALIAS(cudnnSetFilter4dDescriptor, cudnnSetTensor4dDescriptor);

static double elements(const Object *tensor) {
    double product = 1;
    for (int i = 0; i < tensor->shape.rank; i++) product *= tensor->shape.dims[i];
    return product;
}

/* ---- Matrix products ---- */

static int gemm(Object *handle, int m, int n, int k, int batch) {
    return kernel(handle->stream, "cublasGemm", &(Shape){3, {m, n, k}}, 2.0 * m * n * k * batch / FLOPS_PER_NS);
}
int cublasGetMathMode(Object *handle, int *mode) { *mode = 0; return OK; }
int cublasGemmEx(Object *handle, int ta, int tb, int m, int n, int k) { return gemm(handle, m, n, k, 1); }
ALIAS(cublasSgemmEx, cublasGemmEx);
ALIAS(cublasSgemm_v2, cublasGemmEx);
ALIAS(cublasDgemm_v2, cublasGemmEx);
int cublasSgemmStridedBatched(Object *handle, int ta, int tb, int m, int n, int k, Unused alpha, Unused a, int lda,
                              long sa, Unused b, int ldb, long sb, Unused beta, Unused c, int ldc, long sc, int batch) {
    return gemm(handle, m, n, k, batch);
}
ALIAS(cublasDgemmStridedBatched, cublasSgemmStridedBatched);
ALIAS(cublasHgemmStridedBatched, cublasSgemmStridedBatched);
int cublasGemmStridedBatchedEx(Object *handle, int ta, int tb, int m, int n, int k, Unused alpha, Unused a, int type_a,
                               int lda, long sa, Unused b, int type_b, int ldb, long sb, Unused beta, Unused c,
                               int type_c, int ldc, long sc, int batch) {
    return gemm(handle, m, n, k, batch);
}

/* ---- Layers that make one pass over a tensor, named here by its place among the arguments ---- */

#define ONE_PASS(name, place) \
    int name(Object *handle, Object *a1, Object *a2, Object *a3, Object *a4, Object *a5, Object *a6) { \
        return kernel(handle->stream, #name, &a##place->shape, elements(a##place) / ELEMENTS_PER_NS); \
    }
ONE_PASS(cudnnActivationForward, 3)
ONE_PASS(cudnnActivationBackward, 3)
ONE_PASS(cudnnAddTensor, 5)
ONE_PASS(cudnnBatchNormalizationForwardTraining, 4)
ONE_PASS(cudnnBatchNormalizationForwardInference, 4)
ONE_PASS(cudnnBatchNormalizationBackward, 6)
ONE_PASS(cudnnConvolutionBackwardBias, 2)
ONE_PASS(cudnnDropoutForward, 2)
ONE_PASS(cudnnDropoutBackward, 2)
ONE_PASS(cudnnPoolingForward, 3)
ONE_PASS(cudnnPoolingBackward, 3)
ONE_PASS(cudnnSoftmaxForward, 4)
ONE_PASS(cudnnSoftmaxBackward, 4)

int cudnnDropoutGetStatesSize(Object *handle, size_t *size) { *size = PAGE; return OK; }
int cudnnDropoutGetReserveSpaceSize(Object *x, size_t *size) { *size = elements(x) / 8 + 8; return OK; }

/* ---- Convolutions, labelled with the shape of their input x; w is the filter and y the output ---- */

static double convolution_ns(Object *w, Object *y) {
    return 2 * elements(y) * elements(w) / w->shape.dims[0] / FLOPS_PER_NS;
}
#define WORKSPACE Unused convolution, int algorithm, Unused workspace, size_t size, Unused beta
int cudnnConvolutionForward(Object *handle, Unused alpha, Object *x, Unused px, Object *w, Unused pw, WORKSPACE,
                            Object *y) {
    return kernel(handle->stream, __func__, &x->shape, convolution_ns(w, y));
}
int cudnnConvolutionBackwardData(Object *handle, Unused alpha, Object *w, Unused pw, Object *y, Unused py, WORKSPACE,
                                 Object *x) {
    return kernel(handle->stream, __func__, &x->shape, convolution_ns(w, y));
}
int cudnnConvolutionBackwardFilter(Object *handle, Unused alpha, Object *x, Unused px, Object *y, Unused py, WORKSPACE,
                                   Object *w) {
    return kernel(handle->stream, __func__, &x->shape, convolution_ns(w, y));
}

typedef struct { int algorithm, status; float milliseconds; size_t memory; int deterministic, math; } Choice;
#define CHOICES int wanted, int *found, Choice *choices

static int choose(Unused handle, Unused a, Unused b, Unused convolution, Unused c, CHOICES) {
    *found = 1;
    choices[0] = (Choice){.deterministic = 1};
    return OK;
}

/* Autotuning holds the GPU and the caller while it tries each algorithm. */
static int autotune(Object *handle, Object *x, Object *w, Object *y, CHOICES) {
    Stream *stream = resolve(handle->stream);
    COUNT(standin_ledger.gpu[stream->gpu].autotunes, 1);
    kernel(stream, "cudnnFind", &x->shape, AUTOTUNE_NS + AUTOTUNE_TRIALS * convolution_ns(w, y));
    wait_until(stream->done);
    return choose(handle, x, w, NULL, y, wanted, found, choices);
}
int cudnnFindConvolutionForwardAlgorithm(Object *handle, Object *x, Object *w, Unused c, Object *y, CHOICES) {
    return autotune(handle, x, w, y, wanted, found, choices);
}
int cudnnFindConvolutionBackwardDataAlgorithm(Object *handle, Object *w, Object *y, Unused c, Object *x, CHOICES) {
    return autotune(handle, x, w, y, wanted, found, choices);
}
int cudnnFindConvolutionBackwardFilterAlgorithm(Object *handle, Object *x, Object *y, Unused c, Object *w, CHOICES) {
    return autotune(handle, x, w, y, wanted, found, choices);
}

static int one_algorithm(Unused handle, int *count) { *count = 1; return OK; }
static int no_workspace(Unused handle, Unused a, Unused b, Unused c, Unused d, int algorithm, size_t *size) {
    *size = 0;
    return OK;
}
#define CONVOLUTION_QUERIES(pass) \
    ALIAS(cudnnGetConvolution##pass##Algorithm_v7, choose); \
    ALIAS(cudnnGetConvolution##pass##AlgorithmMaxCount, one_algorithm); \
    ALIAS(cudnnGetConvolution##pass##WorkspaceSize, no_workspace)
CONVOLUTION_QUERIES(Forward);
CONVOLUTION_QUERIES(BackwardData);
CONVOLUTION_QUERIES(BackwardFilter);

/* ---- Recurrent layers ---- */

int cudnnSetRNNDescriptor_v6(Unused handle, Object *net, int hidden, int layers, Unused dropout, int input_mode,
                             int bidirectional, int cell) {
    enum { LSTM = 2, GRU = 3 };
    net->rnn.hidden = hidden, net->rnn.layers = layers, net->rnn.directions = 1 + bidirectional;
    net->rnn.gates = cell == LSTM ? 4 : cell == GRU ? 3 : 1;
    return OK;
}
int cudnnSetRNNProjectionLayers(Unused handle, Object *net, int size) { net->rnn.projection = size; return OK; }
int cudnnSetRNNDataDescriptor(Object *data, int type, int layout, int steps, int batch, int width) {
    data->shape = (Shape){3, {steps, batch, width}};
    return OK;
}

/* MXNet aborts unless this is the exact size of its own array of weights. */
int cudnnGetRNNParamsSize(Unused handle, Object *net, Object *x, size_t *size, int type) {
    enum { DOUBLE = 1, HALF = 2 };
    size_t hidden = net->rnn.hidden, state = net->rnn.projection ?: net->rnn.hidden, weights = 0;
    for (int layer = 0; layer < net->rnn.layers; layer++) {
        size_t input = layer ? state * net->rnn.directions : (size_t)x->shape.dims[1];
        weights += net->rnn.directions * hidden * (net->rnn.gates * (input + state + 2) + net->rnn.projection);
    }
    net->rnn.weights = weights;
    *size = weights * (type == DOUBLE ? 8 : type == HALF ? 2 : 4);
    return OK;
}
int cudnnGetRNNWorkspaceSize(Unused handle, Object *net, int steps, Object **x, size_t *size) {
    *size = sizeof(float) * steps * x[0]->shape.dims[0] * net->rnn.hidden * net->rnn.gates * net->rnn.layers;
    return OK;
}
ALIAS(cudnnGetRNNTrainingReserveSize, cudnnGetRNNWorkspaceSize);

#define RNN_PASS(name) \
    int name(Object *handle, Object *net, Object *data) { \
        double step_ns = RNN_STEP_NS * net->rnn.layers + 2 * net->rnn.weights * data->shape.dims[1] / FLOPS_PER_NS; \
        return kernel(handle->stream, #name, &data->shape, data->shape.dims[0] * step_ns); \
    }
RNN_PASS(cudnnRNNForwardTrainingEx)
RNN_PASS(cudnnRNNForwardInferenceEx)
RNN_PASS(cudnnRNNBackwardDataEx)
RNN_PASS(cudnnRNNBackwardWeightsEx)
