// Writes finished calls, and marks, to the tape.
#include "timer.h"

enum { QUICK = 1024 };

Tape tape;
EXPORT const uint64_t timer_record_bytes = sizeof(Counts) + sizeof(Operator) + sizeof(Site) + sizeof(Input) + sizeof(Call) + sizeof(Stamp) +
                                           sizeof(Pace) + sizeof(SlowCall);
EXPORT Layout timer_layout;
uint32_t state;
Notes notes[SITES];
__thread Thread this_thread;

static uint64_t edges[BINS], ring_count, stamp_count;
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

void restart_rings(void) { ring_count = stamp_count = latest_mark = 0, restart_slow_calls(); }

// For a peak, which then begins anew.
EXPORT int64_t timer_take(int64_t *extreme) { return __atomic_exchange_n(extreme, 0, __ATOMIC_RELAXED); }

// With the lock, as are the next two functions. The reader takes none.
#define GROW(place, amount) STORE(place, LOAD(place) + (amount))

static inline void add_to_ring(Thread *thread, Call call) {
    call.thread = thread->number = thread->number ? thread->number : ++threads;
    tape.ring[ring_count & (tape.ring_size - 1)] = call;
    PUBLISH(tape.counts->ring_count, ++ring_count);
}

static inline void write_call(Thread *thread, Timing timing, bool with_ring) {
    Notes *own = &notes[timing.site];
    Site *site = &tape.sites[timing.site];
    Operator *operator = &tape.operators[own->operator];
    Input *input = &tape.inputs[timing.input];
    uint64_t nanoseconds = timing.nanoseconds, rounded = nanoseconds / 1000 + 1;  // up, as a bucket's edge is its most
    uint32_t microseconds = in_32_bits(rounded), bits = 32 - __builtin_clz(microseconds);
    GROW(site->nanoseconds, nanoseconds), GROW(site->calls, 1), GROW(site->bins[bits < SITE_BINS ? bits : SITE_BINS - 1], 1);
    GROW(input->nanoseconds, nanoseconds), GROW(input->calls, 1);
    if (nanoseconds > LOAD(operator->longest)) STORE(operator->longest, nanoseconds);
    GROW(operator->nanoseconds, nanoseconds);
    GROW(operator->bins[rounded < QUICK ? quick_bins[rounded] : search_bin(rounded)], 1);
    uint32_t unstalled = in_32_bits(note_pace(timing, site->calls, latest_mark));
    if (with_ring) add_to_ring(thread, (Call){timing.start, memory_in_use(own->device), microseconds, timing.site, unstalled, 0, timing.input});
}

void write_calls(Thread *thread) {
    uint32_t now_on = LOAD(state);
    if (thread->unwritten_count && now_on) {
        lock();
        for (uint32_t at = 0; at < thread->unwritten_count; at++) write_call(thread, thread->unwritten[at], now_on & WITH_RING);
        GROW(tape.counts->calls, thread->unwritten_count);
        unlock();
    }
    thread->unwritten_count = 0;
}

void add_to_site(uint32_t site, uint64_t nanoseconds) {
    lock();
    GROW(tape.sites[site].nanoseconds, nanoseconds);
    unlock();
}

// The engine runs this once it has come to the end of a step, unless an error has it skipped.
EXPORT void timer_mark(void *run_context, uintptr_t number) {
    (void)run_context;
    if (!number) return;
    lock();
    STORE(tape.counts->mark, number), latest_mark = number;
    if (LOAD(state) & WITH_RING) add_to_ring(&this_thread, (Call){.start = now(), .site = MARK, .own = number});
    unlock();
}

// The deleter of a mark's argument, which runs in any case.
EXPORT void timer_stamp(uintptr_t number) {
    uint64_t time = now();
    lock();
    tape.stamps[stamp_count & (tape.stamps_size - 1)] = (Stamp){number, time};
    PUBLISH(tape.counts->stamp_count, ++stamp_count);
    unlock();
}
