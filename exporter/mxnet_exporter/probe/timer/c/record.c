// Writes finished calls, and marks, to the tape.
#include "timer.h"

enum { QUICK = 1024 };
enum { SLOW_TIMES = 4, SLOW_MICROSECONDS = 100 };  // over the site's usual time

EXPORT Tape timer_tape __attribute__((aligned(4096)));
EXPORT const uint64_t timer_tape_size = sizeof(Tape);
EXPORT Layout timer_layout;
uint32_t state;
Notes notes[SITES];
__thread Thread this_thread;

static uint64_t edges[BINS], ring_count;
static uint8_t quick_bins[QUICK];
static uint16_t threads;
static uint32_t latest_mark;

static int search_bin(uint64_t microseconds) {
    int bin = 0;
    for (int step = BINS / 2; step; step /= 2) bin += step * (edges[bin + step - 1] < microseconds);
    return bin;
}

// The upper edge of each bin of an operator's histogram, in microseconds.
EXPORT void timer_set_edges(const uint64_t *given, int count) {
    for (int bin = 0; bin < BINS; bin++) edges[bin] = bin < count ? given[bin] : UINT64_MAX;
    for (int microseconds = 0; microseconds < QUICK; microseconds++) quick_bins[microseconds] = search_bin(microseconds);
}

EXPORT void timer_set_state(uint32_t given) { STORE(state, given); }

// For a peak or a longest call, which then begins anew.
EXPORT int64_t timer_take(int64_t *extreme) { return __atomic_exchange_n(extreme, 0, __ATOMIC_RELAXED); }

// With the lock, as are the next three functions. The reader takes none.
#define GROW(place, amount) STORE(place, LOAD(place) + (amount))

static inline void add_to_ring(Thread *thread, uint32_t site, uint64_t start, uint32_t microseconds, int64_t memory) {
    if (!thread->number) thread->number = ++threads;
    timer_tape.ring[ring_count % RING] = (Call){start, memory, microseconds, site, latest_mark, thread->number};
    PUBLISH(timer_tape.ring_count, ++ring_count);
}

static inline void note_if_slow(Timing timing, uint32_t microseconds) {
    Site *site = &timer_tape.sites[timing.site];
    uint64_t usual = notes[timing.site].usual;
    if (usual && microseconds > SLOW_TIMES * usual && microseconds > usual + SLOW_MICROSECONDS) {
        uint32_t count = site->slow_calls;
        site->slow[count % SLOW_CALLS] = (SlowCall){timing.start, microseconds, timing.input};
        PUBLISH(site->slow_calls, count + 1);
    }
    // It falls at once and rises slowly, so that neither a first call nor a spike is taken for usual.
    notes[timing.site].usual = !usual || microseconds <= usual ? microseconds : usual + usual / 16 + 1;
}

static inline void write_call(Thread *thread, Timing timing, bool with_ring) {
    Notes *own = &notes[timing.site];
    Site *site = &timer_tape.sites[timing.site];
    Operator *operator = &timer_tape.operators[own->operator];
    Input *input = &timer_tape.inputs[timing.input];
    uint64_t nanoseconds = timing.nanoseconds, rounded = nanoseconds / 1000 + 1;  // up, as a bucket's edge is its most
    uint32_t microseconds = rounded < UINT32_MAX ? rounded : UINT32_MAX, bits = 32 - __builtin_clz(microseconds);
    GROW(site->nanoseconds, nanoseconds), GROW(site->calls, 1), GROW(site->bins[bits < SITE_BINS ? bits : SITE_BINS - 1], 1);
    GROW(input->nanoseconds, nanoseconds), GROW(input->calls, 1);
    if (nanoseconds > LOAD(operator->longest)) STORE(operator->longest, nanoseconds);
    GROW(operator->nanoseconds, nanoseconds);
    GROW(operator->bins[rounded < QUICK ? quick_bins[rounded] : search_bin(rounded)], 1);
    note_if_slow(timing, microseconds);
    if (with_ring) add_to_ring(thread, timing.site, timing.start, microseconds, memory_in_use(own->device));
}

void write_calls(Thread *thread) {
    uint32_t now_on = LOAD(state);
    if (thread->unwritten_count && now_on) {
        lock();
        for (uint32_t at = 0; at < thread->unwritten_count; at++) write_call(thread, thread->unwritten[at], now_on & WITH_RING);
        unlock();
    }
    thread->unwritten_count = 0;
}

void add_to_site(uint32_t site, uint64_t nanoseconds) {
    lock();
    GROW(timer_tape.sites[site].nanoseconds, nanoseconds);
    unlock();
}

// The engine runs this once it has come to the end of a step.
EXPORT void timer_mark(void *run_context, uintptr_t number) {
    (void)run_context;
    lock();
    STORE(timer_tape.mark, latest_mark = number);
    if (LOAD(state) & WITH_RING) add_to_ring(&this_thread, MARK, now(), 0, 0);
    unlock();
}

// The same, for a task whose argument is a stamp: a timespec, and then the mark's number.
EXPORT void timer_mark_stamp(void *run_context, const uint64_t *stamp) { timer_mark(run_context, stamp[2]); }
