/* Two GPUs behind NVML's C interface. Files in $FAKE_NVML change GPU 1: mig, lost, hung, idle, xid. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef unsigned long long u64;
enum { OK = 0, NOT_SUPPORTED = 3, TIMEOUT = 10, LOST = 15 };
static int gpus[2] = {0, 1};

static const char *flag(const char *name) {
  static __thread char path[4096];
  snprintf(path, sizeof path, "%s/%s", getenv("FAKE_NVML"), name);
  return access(path, F_OK) == 0 ? path : NULL;
}

static int status(int *gpu) {
  while (*gpu && flag("hung")) usleep(20000);
  return *gpu && flag("lost") ? LOST : OK;
}

int nvmlInitWithFlags(unsigned flags) { return OK; }
int nvmlShutdown(void) { return OK; }
const char *nvmlErrorString(int code) { return "fake error"; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 2; return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, int **gpu) { *gpu = &gpus[index]; return OK; }
int nvmlDeviceGetUUID(int *gpu, char *text, unsigned size) { snprintf(text, size, "GPU-%s", *gpu ? "bbbb" : "aaaa"); return OK; }
int nvmlDeviceGetName(int *gpu, char *text, unsigned size) { snprintf(text, size, "Fake \"A\" 16GB"); return OK; }

int nvmlDeviceGetUtilizationRates(int *gpu, unsigned *rates) {
  if (*gpu && flag("mig")) return NOT_SUPPORTED;
  rates[0] = *gpu ? (flag("idle") ? 0 : 20) : 90;
  return status(gpu);
}

int nvmlDeviceGetMemoryInfo_v2(int *gpu, u64 *memory) { /* version, total, reserved, free, used */
  memory[1] = 16000000000, memory[2] = 300000000, memory[4] = *gpu ? 2000000000 : 15600000000;
  return status(gpu);
}

int nvmlDeviceGetComputeRunningProcesses_v3(int *gpu, unsigned *count, u64 *process) {
  *count = 1;
  if (!process) return 7; /* insufficient size */
  process[0] = getpid(), process[1] = 1500000000;
  return status(gpu);
}

#define READING(name, type, value) int nvmlDeviceGet##name(int *gpu, type *out) { *out = value; return status(gpu); }
#define READING_OF(name, value) int nvmlDeviceGet##name(int *gpu, int which, unsigned *out) { *out = value; return status(gpu); }
READING(PowerUsage, unsigned, 215500)
READING(EnforcedPowerLimit, unsigned, 300000)
READING(CurrentClocksThrottleReasons, u64, *gpu ? 0x01 : 0x44)
READING_OF(Temperature, 71)
READING_OF(ClockInfo, which == 1 ? 1410 : 877)
READING_OF(PcieThroughput, which ? 9000 : 2000)

int nvmlDeviceGetTotalEccErrors(int *gpu, int uncorrected, int counter, u64 *count) {
  *count = uncorrected ? 0 : 4;
  return status(gpu);
}

int nvmlEventSetCreate(int **set) { *set = gpus; return OK; }
int nvmlEventSetFree(int *set) { return OK; }
int nvmlDeviceRegisterEvents(int *gpu, u64 types, int *set) { return OK; }

int nvmlEventSetWait_v2(int *set, u64 *event, unsigned milliseconds) { /* device, type, data */
  if (!flag("xid")) return usleep(20000), TIMEOUT;
  unlink(flag("xid"));
  event[0] = (u64)&gpus[1], event[1] = 8, event[2] = 79;
  return OK;
}
