// What the timer's files share. docs/internals.md explains how they work together.
// MXNet's exceptions unwind through these functions, so none of them holds a lock or memory across a call into MXNet.
// A script's threads may have stacks of 32 kB, so large buffers are on the heap.
#pragma once
#include <string.h>
#include <time.h>

#include "mxnet.h"
#include "tape.h"

#define EXPORT __attribute__((visibility("default")))
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define ADD(place, amount) __atomic_fetch_add(&(place), amount, __ATOMIC_RELAXED)
#define ACQUIRE(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define PUBLISH(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

enum { ON = 1, WITH_RING = 2, WITH_LAYERS = 4, IN_CHILDREN = 8 };
enum { BACKWARD = 1, UPDATE = 2 };  // the lowest bits of a pass
enum { MOST_ARRAYS = 128, MOST_BLOCKS = 32, ORDINALS = 124, MOST_UNWRITTEN = 32 };
#define NO_SITE UINT32_MAX

enum { AT_MOST = 1, UNCLOCKED = 2, ESTIMATED = 4 };  // the stall is a bound; it is unknown; the call was not timed
typedef struct { uint32_t site, input; uint64_t start, nanoseconds, stalled, doubts; } Timing;

// What the script's thread knew when it queued a task.
typedef struct {
    uint32_t pass, block, ordinal, ticket, reason;
    uint32_t forward;  // for the gradient of a stateful call, that call's ticket
    uint32_t origin;  // the site that was running, if that queued it
    uint32_t errand;  // see custom.c
    Context context;
} Label;

// An array as the graph has it, which an operator may be given a dense, plain copy of.
// This is its chunk, with its storage type in the low bits.
typedef uintptr_t Source;

// What one node of a bound graph was found to be, which saves looking it up at every call.
typedef struct {
    const void *node;
    uint64_t shapes;
    uint32_t pass, site, input;
    bool casts_afterwards;
} Memo;

// A bound graph's task may be queued in another pass before its earlier runs are done.
typedef struct Change { struct Change *next; uint32_t push, pass, errors; } Change;

typedef struct Task {
    Function inner;
    uint32_t references, operator;  // NO_SITE: it runs nodes of a graph, and may be pushed again and again
    uint32_t pushes, runs, reason;
    Change *running, *pushing;  // the two ends of a list
    uint32_t calls_before, memo_count;
    Memo *memos;
    Label label;
    Callback complete;
    Timing handed_over;  // its call, if that goes on on another thread
    Handle *outputs[4];  // of that call
    uint32_t input_count, output_count;
    bool is_copy;
    Source sources[];
} Task;

// The task that a thread is running.
typedef struct {
    Task *task;
    Label label;
    uint64_t since, until;  // of the latest call, which is recorded once it is clear where it ends
    uint64_t on_core;       // of that call, up to the thread's latest reading
    uint64_t copied;        // bytes
    uint32_t site, input;
    uint32_t position;  // of the next call in the task
    bool is_computing, has_place;  // the second, in the queue of a GPU
    bool casts_afterwards;
    bool may_have_idled;  // since its thread's reading before, so that `on_core` is too low
    bool is_passed_over;  // it began while we were off
    const Vector *executor_arrays;  // its inputs, and then its outputs
} Frame;

// Python's hooks write these words directly, which costs far less than a call.
enum { FRESH = 1, HAS_PUSHED = 1 << 8 };
typedef struct {
    uint32_t pass, reason;
    uint32_t depth;                // we add HAS_PUSHED, which so lasts until the next block begins or ends
    uint32_t blocks[MOST_BLOCKS];  // their names. FRESH says that the calls are to be counted anew.
} Script;

typedef struct {
    Frame frame;
    uint32_t calls;  // seen so far
    uint16_t number;
    uint64_t read_at, cpu, page_faults;  // as last read
    uint64_t watched_until;              // its tasks read the CPU clock as they begin
    struct Queue *queue;
    uint32_t unwritten_count;
    Timing unwritten[MOST_UNWRITTEN];
    // While it queues work:
    Script script;
    uint32_t forward, errand;
    Label latest;  // of the latest call, with its operator
    uint32_t latest_operator;
    String pushed, invoked;  // names of operators
    uint32_t input_count, output_count;
    bool is_probing, is_pushing_sync, is_copying;
    uint16_t block_calls[MOST_BLOCKS][ORDINALS];
    Source sources[2 * MOST_ARRAYS];
} Thread;

extern Tape tape;
extern EXPORT Layout timer_layout;
extern uint32_t state;
extern __thread Thread this_thread;

// Looking it up is a call, which a compiler would otherwise repeat at each use.
static inline Thread *own_thread(void) {
    Thread *thread = &this_thread;
    __asm__("" : "+r"(thread));
    return thread;
}

static inline uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static inline uint64_t less(uint64_t from, uint64_t amount) { return from > amount ? from - amount : 0; }

static inline uint32_t in_32_bits(uint64_t value) { return value < UINT32_MAX ? value : UINT32_MAX; }

static inline uint64_t mix(uint64_t key, uint64_t value) {
    __uint128_t product = (__uint128_t)(key ^ value ^ 0xE7037ED1A0B428DB) * 0x9E3779B97F4A7C15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

// tables.c
void lock(void);
void unlock(void);
uint64_t hash_text(const char *text, size_t length);
enum { OF_A_SITE, OF_A_STATE };
uint32_t text_of(const char *text, size_t length, int use);
uint32_t device_of(Context context);
uint32_t operator_of(const char *name, size_t length, Context context);
uint32_t find(uint64_t key);
uint32_t add_site(uint64_t key, const Site *site);
uint32_t add_input(uint64_t key, Input input, const void *arrays, size_t size, bool is_first);
bool has_room_for_site(void);
bool has_room_for_input(bool is_first);
void remember(const void *address, int what, uint32_t value);
void prepare_to_remember(const void *address, int what);
uint32_t recall(const void *address, int what);
void copy_tables(char *to, bool with_totals);
enum { PRODUCER, STATE_NAME, STATE_ATTRIBUTES, STATE_TYPE, STATE_SITE };

// record.c
typedef struct {  // our own notes on a site
    uint64_t input_key, examined, usual;
    uint32_t operator, device;
} Notes;
extern Notes notes[SITES];
void restart_rings(void);
void write_calls(Thread *thread);
void add_to_site(uint32_t site, uint64_t nanoseconds);

// Calls are written a task at a time, which takes one lock, and lets their cache misses overlap.
static inline void record(Thread *thread, Timing timing) {
    thread->unwritten[thread->unwritten_count++] = timing;
    if (thread->unwritten_count == MOST_UNWRITTEN) write_calls(thread);
}

// pace.c
extern uint32_t output_pages[INPUTS];  // on a CPU
void restart_slow_calls(void);
uint64_t begin_clock(Thread *thread);
void before_call(Thread *thread, uint32_t input);
void measure_stall(Thread *thread, Timing *timing);
uint64_t note_pace(Timing timing, uint64_t site_calls, uint32_t mark);

// arrays.c
typedef struct { const Vector *inputs, *requests, *outputs; bool are_arrays; } Arguments;
uint64_t shapes_of(const Arguments *arguments);
uint32_t input_of(uint32_t site, const Frame *frame, const Arguments *arguments);
uint32_t input_of_task(uint32_t site, uint64_t bytes);
enum { FIRST, LAST };
uint32_t producer_of_input(int which, const Frame *frame, const Arguments *arguments);
bool note_outputs(uint32_t site, const Frame *frame, const Arguments *arguments);
void prepare_outputs(const Arguments *arguments);
void look_for_denormals(uint32_t site, const Arguments *arguments, uint64_t time);
Source source_of(const char *array);
void pass_on_producer(Source from, Source to);
uint64_t bytes_in(const char *blob);

// sites.c
uint32_t site_of_node(Frame *frame, const NodeAttrs *attributes, const Arguments *arguments);
uint32_t site_of_state(Frame *frame, String operator, const void *op_state, bool is_known);
uint32_t site_of_task(const Label *label, uint32_t operator);
void note_state(const NodeAttrs *attributes, void *op_state);
void note_recorded(Thread *thread, const NodeAttrs *node);
uint32_t ticket_of_forward(const NodeAttrs *gradient);

// tasks.c
void end_call(Thread *thread, uint64_t until);

// custom.c
uint32_t errand_of(Thread *thread, const char *name);
void add_to_errand(uint32_t errand, uint64_t since);
uint64_t settle_errand(uint32_t errand, Timing timing);

// gpu.c
void begin_on_gpu(Thread *thread, Timing timing, void *stream);
void end_on_gpu(Thread *thread, void *stream);
void read_gpu_times(Thread *thread);
uint64_t wait_for_turn(int gpu, uint64_t launching, uint64_t launched, uint64_t start, uint64_t end);

// memory.c
int64_t memory_in_use(uint32_t device);

// patch.c
bool patch(void **slot, void *function);
bool patch_import(void *library, const char *symbol, void *function, void **original);
void patch_python(void *inside, const char *symbol, void *function);

// tape.c
bool move_tape(int file, bool with_totals);
bool drop_tape(void);

// ending.c
void forget_ending(void);
