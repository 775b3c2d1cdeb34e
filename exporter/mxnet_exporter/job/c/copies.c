// Counts the bytes that MXNet copies, where it calls the functions that move them.
#include "timer.h"

enum { BY_AN_OPERATOR = 1 };  // a reason

static void count(int direction, uint64_t bytes) {
    Thread *thread = own_thread();
    uint32_t reason = thread->frame.is_computing ? BY_AN_OPERATOR : thread->frame.task ? thread->frame.label.reason : thread->script.reason % REASONS;
    thread->frame.copied += bytes;
    if (LOAD(state) && (unsigned)direction < DIRECTIONS) ADD(tape.counts->copied[direction][reason], bytes);
}

// CUDA's kinds of copy, from 0 to 3, are our directions.
static int counted(int status, int kind, uint64_t bytes) {
    if (!status && kind <= WITHIN_GPU) count(kind, bytes);
    return status;
}

static void *originals[5];
#define ORIGINAL(function, index) ((__typeof__(function) *)originals[index])

static void on_host(const char *from, void *to, Context source, Context target, RunContext context) {
    ORIGINAL(on_host, 0)(from, to, source, target, context);
    count(CPU_TO_CPU, bytes_in(from));
}

static int copy(void *to, void *from, size_t bytes, int kind) {
    return counted(ORIGINAL(copy, 1)(to, from, bytes, kind), kind, bytes);
}

static int copy_async(void *to, void *from, size_t bytes, int kind, void *stream) {
    return counted(ORIGINAL(copy_async, 2)(to, from, bytes, kind, stream), kind, bytes);
}

static int copy_rows(void *to, size_t to_pitch, void *from, size_t from_pitch, size_t width, size_t height, int kind, void *stream) {
    return counted(ORIGINAL(copy_rows, 3)(to, to_pitch, from, from_pitch, width, height, kind, stream), kind, width * height);
}

static int copy_to_peer(void *to, int to_gpu, void *from, int from_gpu, size_t bytes, void *stream) {
    int status = ORIGINAL(copy_to_peer, 4)(to, to_gpu, from, from_gpu, bytes, stream);
    if (!status) count(to_gpu == from_gpu ? WITHIN_GPU : GPU_TO_GPU, bytes);
    return status;
}

EXPORT bool timer_hook_host_copies(void *library) {
    return patch_import(library, "_ZN5mxnet7ndarray4CopyIN7mshadow3cpuES3_EEvRKNS_5TBlobEPS4_NS_7ContextES8_NS_10RunContextE", on_host, &originals[0]);
}

EXPORT bool timer_hook_gpu_copies(void *library) {
    patch_import(library, "cudaMemcpy", copy, &originals[1]);  // a build may have no use for these two
    patch_import(library, "cudaMemcpyAsync", copy_async, &originals[2]);
    return patch_import(library, "cudaMemcpy2DAsync", copy_rows, &originals[3]) &&
           patch_import(library, "cudaMemcpyPeerAsync", copy_to_peer, &originals[4]);
}
