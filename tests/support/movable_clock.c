/* Preloaded, it adds `clock_offset` seconds to this process's wall clock. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <time.h>

long clock_offset;

int clock_gettime(clockid_t clock, struct timespec *time) {
  static int (*real)(clockid_t, struct timespec *);
  if (!real) real = dlsym(RTLD_NEXT, "clock_gettime");
  int status = real(clock, time);
  if (clock == CLOCK_REALTIME) time->tv_sec += clock_offset;
  return status;
}
