// Gives recorded calls to the timer, as MXNet's engine would. replay.py builds this with the timer's own files.
#include <math.h>

#include "timer.h"

int64_t memory_in_use(uint32_t device) { return (void)device, 0; }

static const uint16_t *sites, *inputs;
static const uint8_t *times, *stalls;
static double nanoseconds[256];
static uint8_t unclocked[INPUTS];

// The tape has the recording's tables by now. Their totals begin anew.
EXPORT void feed_load(const uint16_t *a, const uint16_t *b, const uint8_t *c, const uint8_t *d, double rounding) {
    sites = a, inputs = b, times = c, stalls = d;
    for (int power = 0; power < 256; power++) nanoseconds[power] = 100 * pow(rounding, power);
    for (uint32_t at = 0; at < tape.most_sites; at++) notes[at].operator = tape.sites[at].operator, tape.sites[at].calls = tape.sites[at].nanoseconds = 0;
    for (uint32_t at = 0; at < tape.counts->operator_count; at++) tape.operators[at] = (Operator){.name = tape.operators[at].name, .device = tape.operators[at].device};
    for (uint32_t at = 0; at < tape.counts->input_count; at++) {
        unclocked[at] = tape.paces[at].is_unclocked;
        tape.paces[at] = (Pace){0}, tape.inputs[at].calls = tape.inputs[at].nanoseconds = 0;
    }
    tape.counts->calls = tape.counts->ring_count = tape.counts->stamp_count = tape.counts->slow_count = tape.counts->mark = 0;
}

// The calls of the sites that are `slow` take `ratio` times as long, and `stretch` times that in all, with their stalls.
// Returns the nanoseconds that the slowest device has lost.
EXPORT double feed_calls(uint64_t first, uint64_t count, uint64_t start, const uint8_t *slow, double ratio, double stretch) {
    double lost[DEVICES] = {0}, most = 0;
    for (uint64_t at = first; at < first + count; at++) {
        double own = nanoseconds[times[at] - stalls[at]], extra = slow && slow[sites[at]] ? (ratio - 1) * own : 0;
        double whole = nanoseconds[times[at]] + stretch * extra, *of_device = &lost[tape.operators[notes[sites[at]].operator].device];
        record(&this_thread, (Timing){sites[at], inputs[at], start, whole, whole - own - extra, UNCLOCKED * unclocked[inputs[at]]});
        *of_device += stretch * extra, most = fmax(most, *of_device);
    }
    write_calls(&this_thread);
    return most;
}
