/* One thread's calls, timed by pace.c on clocks that the test moves. Times are microseconds. */
#define _GNU_SOURCE
#include <stdint.h>
#include <sys/resource.h>
#include <time.h>

static uint64_t wall = 1000000, cpu = 1, faults;
int is_refused;

static int moved_clock(clockid_t clock, struct timespec *time) {
    if (clock != CLOCK_MONOTONIC && is_refused) return -1;
    uint64_t value = clock == CLOCK_MONOTONIC ? wall : cpu;
    *time = (struct timespec){value / 1000000, value % 1000000 * 1000};
    return 0;
}

#define clock_gettime moved_clock
#define getrusage(_, usage) ((usage)->ru_minflt = faults)
#include "../../exporter/mxnet_exporter/job/c/pace.c"

Pace paces[4];
static Counts counts;
static SlowCall slow_calls[1024];
static Thread thread;
Tape tape = {.counts = &counts, .paces = paces, .slow_calls = slow_calls, .slow_size = 1024, .most_operators = 1};
Notes notes[SITES];

void set_pages(int input, int pages) { output_pages[input] = pages; }
int slow_call_count(void) { return counts.slow_count; }

/* With no `cast`, it is one of the engine's own tasks. Gives its own time. */
int task(int input, int idle, int earlier_faults, int cast, int work, int stall, int own_faults) {
    wall += idle, faults += earlier_faults;
    thread.frame = (Frame){.since = begin_clock(&thread)};
    wall += cast, cpu += cast;
    if (cast) before_call(&thread, input);
    wall += work + stall, cpu += work, faults += own_faults;
    Timing timing = {.site = 1, .input = input, .start = thread.frame.since, .nanoseconds = now() - thread.frame.since};
    measure_stall(&thread, &timing);
    return note_pace(timing, paces[1].calls, 0) / 1000;
}
