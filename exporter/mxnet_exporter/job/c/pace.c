// What the detector is given: each call's own time, which leaves out any stall, and the calls that were unusually slow.
// A thread's CPU clock costs 1 µs to read, so a short call that takes its usual time reads none.
#define _GNU_SOURCE
#include <sys/resource.h>

#include "timer.h"

enum { FRESH_READING = 20000, STALE_READING = 1000000, LONG_CALL = 500000, LEAST_STALL = 100000, LEAST_LOSS = 10000 };  // ns
enum { THREAD_WATCH = 1000000000, DOUBTS_TO_WATCH = 2 };
enum { PAGE_FAULT = 10000 };  // at most, in a virtual machine. They move from call to call, as malloc gives memory back and takes it again.
enum { SLOW_TIMES = 4, WATCHED_CALLS = 32, FIRST_CALLS = 8, MOST_IN_DOUBT = 8 };

static uint64_t slow_count;
uint32_t output_pages[INPUTS];
static uint32_t usual_faults[INPUTS];  // the fewest of its first calls

void restart_slow_calls(void) { slow_count = 0; }

static bool is_slow(uint64_t nanoseconds, uint64_t usual, uint64_t least_loss) {
    return nanoseconds > SLOW_TIMES * usual && nanoseconds > usual + least_loss;
}

// The thread's CPU time since its last reading. The kernel likes to end a time slice here, so the wall clock comes second.
static uint64_t read_clocks(Thread *thread) {
    struct timespec time = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    uint64_t before = thread->cpu;
    thread->cpu = time.tv_sec * 1000000000ull + time.tv_nsec, thread->read_at = now();
    return thread->cpu - before;
}

// Those since the last reading.
static uint64_t read_page_faults(Thread *thread) {
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    uint64_t before = thread->page_faults;
    return (thread->page_faults = usage.ru_minflt) - before;
}

uint64_t begin_clock(Thread *thread) {
    uint64_t time = now();
    if (time - thread->read_at <= (time < thread->watched_until ? FRESH_READING : STALE_READING)) return time;
    read_clocks(thread);
    return thread->read_at;
}

// Just before the operator itself. What MXNet has done for it so far is counted too.
void before_call(Thread *thread, uint32_t input) {
    const Pace *pace = &tape.paces[input];
    Frame *frame = &thread->frame;
    uint64_t age = less(frame->since, thread->read_at);
    bool is_watched = input && (LOAD(pace->watched) || LOAD(pace->usual) >= LONG_CALL);
    if (is_watched && LOAD(output_pages[input])) read_page_faults(thread);
    bool is_due = age > (is_watched ? FRESH_READING : STALE_READING);
    frame->on_core = is_due ? less(read_clocks(thread), age) : 0;
    frame->may_have_idled = is_due && thread->read_at - frame->since > frame->on_core + LEAST_STALL;
}

// With an older reading, the stall may have come before the call. If that leaves a doubt, the next calls are watched.
void measure_stall(Thread *thread, Timing *timing) {
    Pace *pace = &tape.paces[timing->input];
    uint64_t usual = LOAD(pace->usual), age = less(timing->start, thread->read_at), whole = timing->nanoseconds;
    uint64_t pages = LOAD(output_pages[timing->input]), calls = LOAD(pace->calls);
    uint32_t *fewest = &usual_faults[timing->input];
    bool is_learning = pages && calls && calls < FIRST_CALLS;
    bool may_fault = is_learning || (usual && whole > 2 * usual + LEAST_STALL && pages * PAGE_FAULT > usual);
    if (!timing->input || !(may_fault || whole >= LONG_CALL || is_slow(whole, usual, LEAST_STALL))) return;
    uint64_t faults = may_fault ? read_page_faults(thread) : 0, most = thread->frame.on_core + read_clocks(thread);
    if (!thread->cpu) return (void)(timing->doubts |= UNCLOCKED);  // the clock is refused
    faults = faults < pages ? faults : pages;
    if (is_learning && (calls == 1 || faults < LOAD(*fewest))) STORE(*fewest, faults);
    faults = less(faults, LOAD(*fewest));
    timing->stalled = less(whole, usual ? less(most, age) : most) + PAGE_FAULT * faults;  // a baseline must not begin too low
    if (usual && (faults || age > FRESH_READING || thread->frame.may_have_idled)) timing->doubts |= AT_MOST;
    if (LOAD(pace->in_doubt) >= DOUBTS_TO_WATCH) thread->watched_until = thread->read_at + THREAD_WATCH;
    if (is_slow(most, usual, LEAST_STALL) || (faults && most > 2 * usual)) STORE(pace->watched, WATCHED_CALLS);
}

// It moves a little toward each call, and so settles at their median.
static uint64_t followed(uint64_t usual, uint64_t own, uint64_t calls) {
    if (calls <= FIRST_CALLS) return !usual || own < usual ? own : usual;
    return own > usual ? usual + usual / 32 + 1 : own < usual ? usual - usual / 32 : usual;
}

// A call may have been slow, or only stalled. To count it as healthy would make a lasting fault look like spikes.
// So it waits for the next call whose time is known, and counts as the shorter of that one and the one before.
// One that nearly always waits is taken as healthy, or else only the few waits that we miss would be known of it.
static void count_call(Pace *pace, uint64_t own) {
    uint64_t between = own < pace->latest ? own : pace->latest;
    STORE(pace->own, pace->own + own + pace->in_doubt * between), STORE(pace->usual, followed(pace->usual, own, pace->calls));
    STORE(pace->calls, pace->calls + 1 + pace->in_doubt);
    pace->latest = in_32_bits(own), STORE(pace->in_doubt, 0);
}

// With the lock. A first call is warm-up: it has no part in the pace, but may be slow for its site.
uint64_t note_pace(Timing timing, uint64_t site_calls, uint32_t mark) {
    Pace *pace = &tape.paces[timing.input];
    uint64_t *at_site = &notes[timing.site].usual, usual = pace->usual, own = less(timing.nanoseconds, timing.stalled);
    uint64_t least = usual && usual < timing.nanoseconds ? usual : timing.nanoseconds;
    if (timing.doubts & AT_MOST && own < least) own = least;
    if (!timing.input) return own;
    bool is_in_doubt = (timing.doubts & (AT_MOST | UNCLOCKED)) == AT_MOST && 2 * own < timing.nanoseconds && !is_slow(own, usual, LEAST_LOSS);
    if (is_in_doubt && pace->in_doubt < MOST_IN_DOUBT) return STORE(pace->in_doubt, pace->in_doubt + 1), own;
    bool is_first = !pace->calls, has_node = timing.site >= tape.most_operators;
    bool stands_out = (usual && is_slow(own, usual, LEAST_LOSS)) || (has_node && *at_site && is_slow(own, *at_site, LEAST_LOSS));
    if (stands_out && !(timing.doubts & ESTIMATED)) {
        tape.slow_calls[slow_count & (tape.slow_size - 1)] = (SlowCall){timing.start, own, mark, timing.input, is_first};
        PUBLISH(tape.counts->slow_count, ++slow_count);
    }
    uint8_t watched = is_first ? FIRST_CALLS : LOAD(pace->watched);
    STORE(pace->watched, watched - (watched > 0)), STORE(pace->is_unclocked, (timing.doubts & UNCLOCKED) != 0);
    if (is_first) STORE(pace->calls, 1);
    else count_call(pace, own), *at_site = followed(*at_site, own, site_calls);
    return own;
}
