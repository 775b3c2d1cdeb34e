// Writes finished calls, and marks, to the tape.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "timer.h"

enum { QUICK = 1024, NANOSECONDS_BETWEEN_WAITS = 10000000 };
enum { SLOW_TIMES = 4, SLOW_MICROSECONDS = 100 };  // over the site's usual time

Tape tape;
EXPORT const uint64_t timer_record_bytes = sizeof(Counts) + sizeof(Operator) + sizeof(Site) + sizeof(Input) + sizeof(Call) + sizeof(Stamp);
EXPORT Layout timer_layout;
uint32_t state;
Notes notes[SITES];
__thread Thread this_thread;

static uint64_t edges[BINS], ring_count, stamp_count, waited;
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

void restart_rings(void) { ring_count = stamp_count = latest_mark = 0; }

// For a peak, which then begins anew.
EXPORT int64_t timer_take(int64_t *extreme) { return __atomic_exchange_n(extreme, 0, __ATOMIC_RELAXED); }

// With the lock, as are the next three functions. The reader takes none.
#define GROW(place, amount) STORE(place, LOAD(place) + (amount))

static inline void add_to_ring(Thread *thread, uint32_t site, uint64_t start, uint32_t microseconds, int64_t memory) {
    if (!thread->number) thread->number = ++threads;
    tape.ring[ring_count & (tape.ring_size - 1)] = (Call){start, memory, microseconds, site, latest_mark, thread->number};
    PUBLISH(tape.counts->ring_count, ++ring_count);
}

static inline void note_if_slow(Timing timing, uint32_t microseconds) {
    Site *site = &tape.sites[timing.site];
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
    Site *site = &tape.sites[timing.site];
    Operator *operator = &tape.operators[own->operator];
    Input *input = &tape.inputs[timing.input];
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
    if (LOAD(state) & WITH_RING) add_to_ring(&this_thread, MARK, now(), 0, 0);
    unlock();
}

// The nanoseconds for which this thread has been ready to run and had no core, plus 1; or else 0.
static uint64_t read_wait(uint32_t id) {
    char text[64];
    unsigned long long nanoseconds;
    snprintf(text, sizeof text, "/proc/self/task/%u/schedstat", id);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0) return 0;
    ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    text[length > 0 ? length : 0] = 0;
    return sscanf(text, "%*u %llu", &nanoseconds) == 1 ? nanoseconds + 1 : 0;
}

// The deleter of a mark's argument, which runs in any case.
EXPORT void timer_stamp(uintptr_t number) {
    Thread *thread = own_thread();
    uint64_t time = now(), own = 0;
    uint32_t id = 0;
    if (time - thread->wait_read_at >= NANOSECONDS_BETWEEN_WAITS) thread->wait_read_at = time, own = read_wait(id = syscall(SYS_gettid));
    lock();
    if (own) waited += thread->waited && own > thread->waited ? own - thread->waited : 0, thread->waited = own, STORE(tape.counts->mark_thread, id);
    tape.stamps[stamp_count & (tape.stamps_size - 1)] = (Stamp){number, time, own ? waited + 1 : 0};
    PUBLISH(tape.counts->stamp_count, ++stamp_count);
    unlock();
}
