// The tape: all that the timer has measured. tape.py mirrors this layout.
// It holds no pointer, its totals only grow, and a record is published by the count that is stored after it.
// The timer never takes an index or a size from it, so nothing that is written here can mislead the timer.
#pragma once
#include <stdint.h>

enum { OPERATORS = 1024, SITES = 1 << 14, INPUTS = 1 << 15, DEVICES = 128, RING = 1 << 17, HEAP = 6 << 20 };
enum { BINS = 256, SITE_BINS = 24, SLOW_CALLS = 2, DIRECTIONS = 5, REASONS = 16 };
enum { CPU_TO_CPU, CPU_TO_GPU, GPU_TO_CPU, WITHIN_GPU, GPU_TO_GPU };
#define MARK UINT32_MAX  // in the ring, instead of a site

// Texts and lists of arrays are offsets into the heap. There, and in every table, 0 stands for none.

typedef struct {  // on one device
    uint64_t nanoseconds, longest;
    uint32_t name, device;
    uint32_t bins[BINS];
} Operator;

typedef struct {
    uint64_t start;
    uint32_t microseconds, input;
} SlowCall;

// An operator at one node, on one device, in one kind of pass. The first OPERATORS sites belong to no node.
typedef struct {
    uint64_t calls, nanoseconds;
    uint32_t bins[SITE_BINS];  // by the bit length of the microseconds
    uint32_t operator;
    uint32_t name;     // in a graph
    uint32_t block;    // that made an imperative call
    uint32_t ordinal;  // of that call, among the block's calls of this operator
    uint32_t origin;   // the site for which it works, as a gradient does
    uint32_t pass, attributes;
    uint32_t members;   // of a fused kernel
    uint32_t denormal;  // of 64 values of its second input, plus 1
    uint32_t slow_calls;
    SlowCall slow[SLOW_CALLS];
    uint64_t unused;
} Site;

typedef struct {  // one combination of shapes, types, storage types and producers at a site
    uint64_t calls, nanoseconds;
    uint32_t site, arrays;
    uint32_t edges;  // the same for the same producers
    uint16_t inputs, outputs;
} Input;

typedef struct {
    uint64_t identity;
    uint32_t producer;  // the site that wrote it
    int8_t dtype, storage, is_written;
    uint8_t axes;  // as many int64_t follow
} Array;

typedef struct {
    int64_t used, peak;
    uint32_t context, unused;
} Device;

typedef struct {
    uint64_t start;
    int64_t memory;  // in use on its device
    uint32_t microseconds, site;
    uint32_t mark;  // the latest that the engine had passed
    uint32_t thread;
} Call;

typedef struct {
    uint32_t operator_count, site_count, input_count, device_count;
    uint64_t ring_count, mark;
    uint64_t calls_without_site, calls_without_input;  // for lack of room
    uint64_t unseen_calls;                             // of a graph bound before the hooks went in, or an operator added after
    uint64_t gpu_events, gpu_estimates, gpu_captures, gpu_errors;
    uint64_t unused[5];  // so that each site begins a cache line
    uint64_t copied[DIRECTIONS][REASONS];
    Device devices[DEVICES];
    Operator operators[OPERATORS];
    Site sites[SITES];
    Input inputs[INPUTS];
    Call ring[RING];
    char heap[HEAP];
} Tape;
