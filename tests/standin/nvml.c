/* NVML's C interface. Built with the rest, it shows the stand-in's cards. Built alone, it shows two with fixed readings.
 * -DOLD_DRIVER leaves out what came with driver 510. Files in $FAKE_NVML change card 1:
 * mig, lost, hung, idle, xid, power_unknown, all_unknown, and container, where processes have the host's ids. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "standin.h"

typedef unsigned long long u64;
typedef struct { int card, is_instance; } Handle;
enum { OK = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, TOO_SMALL = 7, TIMEOUT = 10, LOST = 15, UNKNOWN = 999 };

static Handle handles[MAX_GPUS], instance = {1, 1};
int64_t fake_nvml_polls[MAX_GPUS]; /* of each card's utilization */

static const char *flag(const char *name) {
    static __thread char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("FAKE_NVML") ?: "/nonexistent", name);
    return access(path, F_OK) == 0 ? path : NULL;
}

static int has(Handle *handle, const char *name) { return handle->card == 1 && flag(name); }

static int status(Handle *handle) {
    while (has(handle, "hung")) usleep(20000);
    return has(handle, "lost") ? LOST : has(handle, "all_unknown") ? UNKNOWN : OK;
}

static Card state(Handle *handle) {
    if (handle->is_instance) return (Card){5000000000, 1500000000, 0, 0, 1};
    if (standin_card) return standin_card(handle->card);
    return (Card){16000000000, 1500000000, handle->card ? 500000000 : 14100000000, 0, 1};
}

int nvmlInitWithFlags(unsigned flags) { return OK; }
int nvmlShutdown(void) { return OK; }
const char *nvmlErrorString(int code) { return "fake error"; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = standin_cards ? standin_cards() : 2; return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned card, Handle **handle) {
    *handle = &handles[card], handles[card].card = card;
    return OK;
}
int nvmlDeviceGetName(Handle *handle, char *text, unsigned size) { return snprintf(text, size, "Fake \"A\" 16GB"), OK; }

int nvmlDeviceGetUUID(Handle *handle, char *text, unsigned size) {
    snprintf(text, size, "GPU-%s", standin_card ? "........-....-....-....-............" : "....");
    for (; (text = strchr(text, '.'));) *text = "0123456789abcdef"[(handle->card + 10) % 16];
    return has(handle, "lost") ? LOST : OK;
}

int nvmlDeviceGetMigMode(Handle *handle, unsigned *current, unsigned *pending) {
    *current = *pending = has(handle, "mig");
    return status(handle);
}
int nvmlDeviceGetHandleByUUID(const char *uuid, Handle **handle) {
    *handle = &instance;
    return flag("mig") && !strcmp(uuid, "MIG-1234") ? OK : NOT_FOUND;
}
int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(Handle *part, Handle **whole) {
    return nvmlDeviceGetHandleByIndex_v2(part->card, whole);
}

static unsigned busy_percent(int card) {
    static struct { int64_t at, busy; } last[MAX_GPUS];
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    int64_t now = t.tv_sec * 1000000000 + t.tv_nsec, busy = standin_card(card).busy_ns;
    int64_t percent = 100 * (busy - last[card].busy) / (now - last[card].at);
    last[card].at = now, last[card].busy = busy;
    return percent < 100 ? percent : 100;
}

int nvmlDeviceGetUtilizationRates(Handle *handle, unsigned *rates) {
    fake_nvml_polls[handle->card]++;
    if (standin_note_poll) standin_note_poll(handle->card);
    if (has(handle, "mig")) return NOT_SUPPORTED;
    rates[0] = standin_card ? busy_percent(handle->card) : !handle->card ? 90 : has(handle, "idle") ? 0 : 20;
    return status(handle);
}

int nvmlDeviceGetMemoryInfo(Handle *handle, u64 *memory) { /* total, free, used */
    Card card = state(handle);
    memory[0] = card.total_bytes, memory[2] = card.own_bytes + card.others_bytes, memory[1] = memory[0] - memory[2];
    return status(handle);
}

/* A process is its id and its bytes, and from version 2 on, two more numbers. Another's comes before ours. */
static int processes(Handle *handle, unsigned *count, u64 *list, int words) {
    unsigned room = *count;
    *count = 1 + state(handle).has_context;
    if (!list || room < *count) return TOO_SMALL;
    list[0] = 4000000, list[1] = state(handle).others_bytes;
    if (*count > 1) list[words] = (state(handle).process ?: getpid()) + (flag("container") ? 4000000 : 0), list[words + 1] = state(handle).own_bytes;
    return status(handle);
}
int nvmlDeviceGetComputeRunningProcesses_v2(Handle *handle, unsigned *count, u64 *list) {
    return processes(handle, count, list, 3);
}

#ifdef OLD_DRIVER
int nvmlDeviceGetComputeRunningProcesses(Handle *handle, unsigned *count, u64 *list) {
    return processes(handle, count, list, 2);
}
#else
int nvmlDeviceGetComputeRunningProcesses_v3(Handle *handle, unsigned *count, u64 *list) {
    return processes(handle, count, list, 3);
}
int nvmlDeviceGetMemoryInfo_v2(Handle *handle, u64 *memory) { /* version, total, reserved, free, used */
    int result = nvmlDeviceGetMemoryInfo(handle, memory + 2);
    memory[1] = memory[2], memory[2] = 0;
    return result;
}
#endif

#define READING(name, type, value) \
    int nvmlDeviceGet##name(Handle *handle, type *out) { *out = value; return status(handle); }
#define READING_OF(name, value) \
    int nvmlDeviceGet##name(Handle *handle, int which, unsigned *out) { *out = value; return status(handle); }
READING(EnforcedPowerLimit, unsigned, 300000)
READING(TotalEnergyConsumption, u64, 7200500)
READING(CurrentClocksThrottleReasons, u64, handle->card ? 0x01 : 0x44)
READING_OF(Temperature, 71)
READING_OF(ClockInfo, which == 1 ? 1410 : 877)
READING_OF(PcieThroughput, which ? 9000 : 2000)

int nvmlDeviceGetPowerUsage(Handle *handle, unsigned *milliwatts) {
    *milliwatts = 215500;
    return has(handle, "power_unknown") ? UNKNOWN : status(handle);
}

int nvmlDeviceGetTotalEccErrors(Handle *handle, int uncorrected, int counter, u64 *count) {
    *count = uncorrected ? 0 : 4;
    return status(handle);
}

static int is_registered; /* card 1, for events */
int nvmlEventSetCreate(int **set) { *set = &is_registered; return OK; }
int nvmlEventSetFree(int *set) { return OK; }
int nvmlDeviceRegisterEvents(Handle *handle, u64 types, int *set) { *set |= handle->card == 1; return OK; }

int nvmlEventSetWait_v2(int *set, u64 *event, unsigned milliseconds) { /* device, type, data */
    const char *path = flag("xid");
    if (!path || !*set) return usleep(20000), TIMEOUT;
    unlink(path);
    event[0] = (u64)&handles[1], event[1] = 8, event[2] = 79;
    return OK;
}
