// The timer's part of the tape. ../layout.py says where each table lies, and the reader's tables.py mirrors the records.
// It holds no pointer, its totals only grow, and a record is published by the count that is stored after it.
// The timer never takes an index or a size from it, so nothing that is written there can mislead the timer.
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { SITES = 1 << 14, INPUTS = 1 << 15, DEVICES = 128 };  // at most
enum { BINS = 256, SITE_BINS = 24, DIRECTIONS = 5, REASONS = 16 };
enum { CPU_TO_CPU, CPU_TO_GPU, GPU_TO_CPU, WITHIN_GPU, GPU_TO_GPU };
enum { RUNNING, FINISHED, FAILED };
#define MARK UINT32_MAX  // in the ring, instead of a site

// Texts and lists of arrays are offsets into the heap. There, and in every table, 0 stands for none.

typedef struct {  // on one device
    uint64_t nanoseconds, longest;
    uint32_t name, device;
    uint32_t bins[BINS];
} Operator;

// An operator at one node, on one device, in one kind of pass. Each operator has the site of its own number, with no node.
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
    uint32_t is_python;  // only on an operator's own site
} Site;

typedef struct {  // one combination of shapes, types, storage types and producers at a site
    uint64_t calls, nanoseconds;
    uint32_t site, arrays;
    uint32_t edges;  // the same for the same producers
    uint16_t inputs, outputs;
} Input;

typedef struct {  // of the input with the same number. Times are nanoseconds, without stalls.
    uint64_t calls, own;  // the first call adds no time
    uint64_t usual;       // of late
    uint32_t latest;
    uint8_t is_unclocked;
    uint8_t watched;    // so many more calls read the thread's CPU clock as they begin
    uint16_t in_doubt;  // calls since the latest, that are not counted yet
} Pace;

typedef struct {  // it was slow for its input, or for its site
    uint64_t start, own;
    uint32_t mark;  // the low bits of the latest that the engine had passed
    uint16_t input, is_first;
} SlowCall;

enum { MADE_DENSE = 4 };  // in the storage of a sparse array: the operator was given a dense copy
typedef struct {
    uint64_t identity;
    uint32_t producer;  // the site that wrote it
    int8_t dtype, storage, is_written;
    uint8_t axes;  // as many int64_t follow
} Array;

typedef struct {
    int64_t used, peak, highest;  // the peak is since the latest tick
    uint32_t context, unused;
} Device;

typedef struct {
    uint64_t start;
    int64_t memory;  // in use on its device
    uint32_t microseconds, site;
    uint32_t own;  // nanoseconds; for a mark, the low bits of its number
    uint16_t thread, input;
} Call;

typedef struct {  // the engine has passed a mark
    uint64_t mark, time;
} Stamp;

typedef struct {
    uint32_t operator_count, site_count, input_count, device_count;
    uint32_t heap_size, ending, signal, unused;
    uint64_t signal_time, calls, ring_count, stamp_count, slow_count, mark;
    uint64_t calls_without_site, calls_without_input;  // for lack of room
    uint64_t unseen_calls;                             // of a graph bound before the hooks went in, or an operator added after
    uint64_t gpu_events, gpu_estimates, gpu_captures, gpu_errors;
    uint64_t copied[DIRECTIONS][REASONS];
    Device devices[DEVICES];
} Counts;

typedef struct {  // in the job's own memory. The tape keeps its address for the life of the process.
    char *start;
    size_t size;
    Counts *counts;
    Operator *operators;
    Site *sites;
    Input *inputs;
    Call *ring;
    Stamp *stamps;
    char *heap;
    Pace *paces;
    SlowCall *slow_calls;
    uint32_t most_operators, most_sites, most_inputs, ring_size, stamps_size, heap_size, slow_size;  // rings: powers of two
} Tape;
