// Notices every fork, also one that passes Python's hooks by, as uWSGI's do.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "timer.h"

enum { PATIENCE_SECONDS = 10 };

typedef struct { void *(*current)(void), *(*own)(void), *(*release)(void); void (*take)(void *); } Gil;

EXPORT uint8_t timer_flags[2];  // the hooks are to look up; and the reason is a fork
EXPORT int (*timer_stop_profiler)(int, int, void *);  // while it records for us: a child would never drain it
static Gil gil;
static long tracer;

// The sampler holds this except while it sleeps. If a fork from C found it holding the GIL, or only asking for it,
// the child would wait for ever for a thread that it does not have.
static pthread_mutex_t awake = PTHREAD_MUTEX_INITIALIZER;
static __thread bool holds_awake;
static uint32_t is_woken;

EXPORT void timer_leave(void) {
    if (holds_awake) pthread_mutex_unlock(&awake);
    holds_awake = false;
}

// Called without the GIL. True if it was woken.
EXPORT bool timer_sleep(double seconds) {
    timer_leave();
    syscall(SYS_futex, &is_woken, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){seconds, (seconds - (time_t)seconds) * 1e9});
    holds_awake = !pthread_mutex_lock(&awake);
    return __atomic_exchange_n(&is_woken, 0, __ATOMIC_SEQ_CST);
}

EXPORT void timer_wake(void) {
    __atomic_store_n(&is_woken, 1, __ATOMIC_SEQ_CST);
    syscall(SYS_futex, &is_woken, FUTEX_WAKE_PRIVATE, 1);
}

static void before_fork(void) {
    if (holds_awake || (holds_awake = !pthread_mutex_trylock(&awake))) return;
    void *current = gil.current(), *released = current && current == gil.own() ? gil.release() : NULL;
    holds_awake = !pthread_mutex_timedlock(&awake, &(struct timespec){time(NULL) + PATIENCE_SECONDS, 0});
    if (released) gil.take(released);
}

// Where Yama allows only ancestors to read a process, this lets in the py-spy that `watch` starts.
EXPORT void timer_set_tracer(long process) {
    if ((tracer = process) && tracer != getpid()) prctl(PR_SET_PTRACER, tracer);
}

static void in_child(void) {
    int error = errno;
    pthread_mutex_init(&awake, NULL), holds_awake = false;
    unlock();  // its holder is gone, and had not published its record
    STORE(state, LOAD(state) & IN_CHILDREN ? LOAD(state) & ~WITH_RING : 0);
    if (tape.start && !move_tape(-1, false)) drop_tape();
    if (timer_stop_profiler) timer_stop_profiler(0, 0, NULL);
    timer_stop_profiler = NULL, timer_flags[0] = timer_flags[1] = true;
    forget_ending(), timer_set_tracer(tracer);
    errno = error;
}

EXPORT void timer_watch_forks(const Gil *given) {
    gil = *given;
    pthread_atfork(before_fork, timer_leave, in_child);
}
