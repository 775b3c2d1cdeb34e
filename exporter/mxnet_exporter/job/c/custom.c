// A custom operator's Python code runs on a thread of its own. That thread then queues a task which completes the
// call, but only when its turn comes. So the call ends when that task is queued, and what the code has left in the
// queue adds to its layer's time. An errand is all that a thread queues up to such a task.
#include "timer.h"

enum { ERRANDS = 1024 };

static struct { uint32_t number; uint64_t ended, nanoseconds; } errands[ERRANDS];  // those that have ended
static uint32_t count;

uint32_t errand_of(Thread *thread, const char *name) {
    uint32_t number = thread->errand = thread->errand ? thread->errand : ADD(count, 1) + 1;
    if (name[0] == 'C' && !strcmp(name, "CustomOperatorWait")) {
        STORE(errands[number % ERRANDS].ended, now()), STORE(errands[number % ERRANDS].nanoseconds, 0);
        PUBLISH(errands[number % ERRANDS].number, number);
        thread->errand = 0;
    }
    return number;
}

static uint64_t end_of(uint32_t errand) {
    return errand && ACQUIRE(errands[errand % ERRANDS].number) == errand ? LOAD(errands[errand % ERRANDS].ended) : 0;
}

void add_to_errand(uint32_t errand, uint64_t since) {
    uint64_t ended = end_of(errand);
    if (ended) ADD(errands[errand % ERRANDS].nanoseconds, now() - (since > ended ? since : ended));
}

// For a call that is completed by a task of this errand. Returns when it ended.
uint64_t settle_errand(uint32_t errand, Timing timing) {
    uint64_t ended = end_of(errand);
    if (ended < timing.start) return now();
    if (timing.site >= tape.most_operators) add_to_site(timing.site, LOAD(errands[errand % ERRANDS].nanoseconds));
    return ended;
}
