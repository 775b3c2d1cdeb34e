// On a GPU, two events on the operator's own stream time a call. MXNet waits for its stream at the end of each task,
// so they are read then, and nothing of ours waits. A call that is not timed counts as long as the last one like it.
#include "timer.h"

enum { QUEUES = 64, QUEUE_LENGTH = 1024, NOT_READY = 600, WARM_UP_CALLS = 2, SLOWEST = 16 };
enum { PRICE_NANOSECONDS = 4000 };  // of two events. No real GPU has checked it.

typedef struct {
    int (*create)(void **event, unsigned flags), (*record)(void *event, void *stream);
    int (*elapsed)(float *milliseconds, void *start, void *end), (*is_capturing)(void *stream, int *status);
} Driver;

typedef struct { Timing timing; uint64_t launching, launched; bool is_timed; void *before, *after; } Pending;

// A task borrows one, since threads and streams are replaced at every fork.
typedef struct Queue {
    bool is_taken;
    int gpu;  // plus 1
    uint32_t first, next;
    uint64_t free_at, began, launched, usual;  // the last, of all its calls together
    uint64_t ahead_since, ahead_until;         // the first launch and last end of other streams' calls that came before its own
    Pending calls[QUEUE_LENGTH];
} Queue;

typedef struct { uint32_t nanoseconds, stalled, credit, measurements; } Estimate;

static Driver driver;
static uint32_t parts_per_million;  // of a call's time, that timing it may cost; 0 for no limit
static Queue queues[QUEUES];
static Estimate estimates[INPUTS + SITES];
static uint64_t busy_until[QUEUES];  // by GPU

EXPORT void timer_set_driver(const Driver *given) { driver = *given; }
EXPORT void timer_set_allowance(uint32_t given) { STORE(parts_per_million, given); }

static Estimate *estimate_of(Timing timing) { return &estimates[timing.input ? timing.input : INPUTS + timing.site]; }

// Each call earns a share of its own time. So the heavy ones are always timed, and each light one regularly.
static bool is_due(Estimate *estimate) {
    uint64_t share = LOAD(parts_per_million), credit = LOAD(estimate->credit) + 1 + LOAD(estimate->nanoseconds) * share / 1000000;
    bool is_due = !share || credit >= PRICE_NANOSECONDS || LOAD(estimate->measurements) < WARM_UP_CALLS;
    STORE(estimate->credit, is_due ? 0 : credit);
    return is_due;
}

static Queue *borrow(int gpu) {
    for (Queue *queue = queues; queue < queues + QUEUES; queue++) {
        if (LOAD(queue->gpu) && LOAD(queue->gpu) != gpu + 1) continue;
        if (__atomic_test_and_set(&queue->is_taken, __ATOMIC_ACQUIRE)) continue;
        if (!queue->gpu) STORE(queue->gpu, gpu + 1);
        if (queue->gpu == gpu + 1) {
            STORE(queue->began, now()), STORE(queue->usual, 0), STORE(queue->ahead_since, UINT64_MAX);
            return queue;
        }
        __atomic_clear(&queue->is_taken, __ATOMIC_RELEASE);
    }
    return NULL;
}

static bool succeeds(int status) {
    if (status) ADD(tape.counts->gpu_errors, 1);
    return !status;
}

static bool start(Pending *call, void *stream) {
    int is_capturing = 0;
    if (!driver.record) return succeeds(1);
    if (driver.is_capturing && (driver.is_capturing(stream, &is_capturing) || is_capturing)) {
        ADD(tape.counts->gpu_captures, 1);
        return false;
    }
    if (!call->before && !succeeds(driver.create(&call->before, 0))) return false;
    if (!call->after && !succeeds(driver.create(&call->after, 0))) return false;
    return succeeds(driver.record(call->before, stream));
}

// At most, for the GPU's other streams. Kernels run in the order of their launch, so this call holds up later ones.
uint64_t wait_for_turn(int gpu, uint64_t launching, uint64_t launched, uint64_t start, uint64_t end) {
    Queue *own = this_thread.queue;
    uint64_t *until = &busy_until[(unsigned)gpu % QUEUES], before = LOAD(*until), waited = 0;
    for (Queue *other = queues; other < queues + QUEUES && LOAD(other->gpu); other++) {
        if (other == own || LOAD(other->gpu) != gpu + 1 || !ACQUIRE(other->is_taken)) continue;
        if (LOAD(other->began) < launched) waited += SLOWEST * LOAD(other->usual);  // it may have ended just now
        if (LOAD(other->launched) < launching) continue;
        if (LOAD(other->ahead_since) > launching) STORE(other->ahead_since, launching);
        if (LOAD(other->ahead_until) < end) STORE(other->ahead_until, end);
    }
    if (before < end) STORE(*until, end);
    if (own) before = LOAD(own->ahead_since) < launched ? LOAD(own->ahead_until) : 0;
    return waited + less(before, start);
}

// False if its events have not been reached yet.
static bool finish(Thread *thread, Queue *queue, Pending *call) {
    Estimate *estimate = estimate_of(call->timing);
    float milliseconds;
    int status = call->is_timed ? driver.elapsed(&milliseconds, call->before, call->after) : 0;
    if (status == NOT_READY) return false;
    if (call->is_timed && succeeds(status)) {
        uint64_t nanoseconds = call->timing.nanoseconds = milliseconds > 0 ? milliseconds * 1e6 : 0;
        uint64_t start = call->launching > queue->free_at ? call->launching : queue->free_at;
        call->timing.stalled += wait_for_turn(queue->gpu - 1, call->launching, call->launched, start, start + nanoseconds);
        STORE(estimate->nanoseconds, in_32_bits(nanoseconds)), STORE(estimate->stalled, in_32_bits(call->timing.stalled));
        if (LOAD(estimate->measurements) < WARM_UP_CALLS) ADD(estimate->measurements, 1);
        ADD(tape.counts->gpu_events, 2);
    } else {
        call->timing.nanoseconds = LOAD(estimate->nanoseconds), call->timing.stalled = LOAD(estimate->stalled);
        call->timing.doubts |= ESTIMATED;
        ADD(tape.counts->gpu_estimates, 1);
    }
    if (queue) {  // a stream runs its calls one after another, however early they were launched
        if (call->timing.start < queue->free_at) call->timing.start = queue->free_at;
        queue->free_at = call->timing.start + call->timing.nanoseconds;
    }
    record(thread, call->timing);
    return true;
}

void read_gpu_times(Thread *thread) {
    Queue *queue = thread->queue;
    if (!queue || thread->frame.is_computing) return;
    while (queue->first != queue->next && finish(thread, queue, &queue->calls[queue->first % QUEUE_LENGTH])) queue->first++;
    if (queue->first == queue->next) queue->first = queue->next = queue->free_at = 0;  // so that few events are made
    write_calls(thread);
    thread->queue = NULL;
    __atomic_clear(&queue->is_taken, __ATOMIC_RELEASE);
}

void begin_on_gpu(Thread *thread, Timing timing, void *stream) {
    int gpu = thread->frame.label.context.id;
    Queue *queue = thread->queue;
    timing.doubts = AT_MOST;
    if (queue && (queue->gpu != gpu + 1 || queue->next - queue->first == QUEUE_LENGTH)) read_gpu_times(thread);
    queue = thread->queue = thread->queue ? thread->queue : borrow(gpu);
    thread->frame.has_place = queue && queue->next - queue->first < QUEUE_LENGTH;
    if (!thread->frame.has_place) {
        finish(thread, NULL, &(Pending){.timing = timing});
        return;
    }
    Pending *call = &queue->calls[queue->next % QUEUE_LENGTH];
    STORE(queue->usual, queue->usual + LOAD(tape.paces[timing.input].usual));
    call->timing = timing, call->is_timed = is_due(estimate_of(timing)) && start(call, stream);
    if (call->is_timed) call->launching = now(), STORE(queue->launched, UINT64_MAX);
}

void end_on_gpu(Thread *thread, void *stream) {
    if (!thread->frame.has_place || !thread->queue) return;
    Pending *call = &thread->queue->calls[thread->queue->next++ % QUEUE_LENGTH];
    if (!call->is_timed) return;
    call->is_timed = succeeds(driver.record(call->after, stream));
    STORE(thread->queue->launched, call->launched = now());
    if (!call->is_timed) return;
    call->timing.nanoseconds = call->launched - call->timing.start;  // a stall here is between the events
    measure_stall(thread, &call->timing);
}
