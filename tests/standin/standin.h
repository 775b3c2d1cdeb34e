/* What the parts of the stand-in share. A "gpu" is numbered as CUDA does, and a "card" as NVML does. */
#include <stdint.h>

enum { MAX_GPUS = 16 };
enum { CPU_TO_GPU, GPU_TO_CPU, GPU_TO_GPU, WITHIN_GPU, DIRECTIONS };

/* standin.py mirrors these two layouts. */
extern struct Ledger {
    int64_t copies[DIRECTIONS], bytes[DIRECTIONS];
    struct { int64_t syncs, kernels, busy_ns, autotunes, used_bytes, peak_bytes, failed_allocations, contexts, events, events_made; } gpu[MAX_GPUS];
} standin_ledger;

extern struct Knobs {
    int64_t gpus, memory_bytes, others_bytes, sync_ns, overlap, slow_gpu;
    double slow_factor;
    char slow_kernel[128];
} standin_knobs;

/* As CUDA does at its first call: reads CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER, for good. */
void standin_initialize(void);

typedef struct { int64_t total_bytes, own_bytes, others_bytes, busy_ns; int has_context, process; } Card;

/* Weak, since nvml.c is also built alone. */
__attribute__((weak)) int standin_cards(void);
__attribute__((weak)) Card standin_card(int card);
__attribute__((weak)) void standin_note_poll(int card);
