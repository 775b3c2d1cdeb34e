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

typedef struct {
    void *(*interpreter)(void), *(*newest)(void *), *(*next)(void *), *(*delete)(void *);
    uint64_t (*id)(void *);
} States;

EXPORT uint8_t timer_flags[2];  // the hooks are to look up; and the reason is a fork
EXPORT int (*timer_stop_profiler)(int, int, void *);  // while it records for us: a child would never drain it
static Gil gil;
static long tracer;
EXPORT States timer_states;  // of Python's threads. They are given from Python 3.11 on.
static void *forker;
static uint64_t last_id;  // at the fork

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

// The handlers that run before ours take locks. Another thread that got the GIL then, and forked, would wait for them
// with the GIL held. So Python's own forks wait for the sampler first.
static pid_t fork_when_asleep(void) { return before_fork(), fork(); }

EXPORT void timer_guard_forks_of(void *function) { patch_python(function, "fork", fork_when_asleep); }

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
    void *interpreter = timer_states.id ? timer_states.interpreter() : NULL;
    void *newest = interpreter ? timer_states.newest(interpreter) : NULL;
    if (newest) forker = gil.own(), last_id = timer_states.id(newest);
    forget_ending(), timer_set_tracer(tracer);
    errno = error;
}

// A fork from C leaves Python with the states of threads that are gone. They point into stacks that new threads get,
// so `sys._current_frames()` would crash. Python 3.12 also unbinds whichever thread deletes one, hence a spare thread.
EXPORT void timer_drop_dead_threads(void) {
    pthread_t spare;
    for (void *one = last_id ? timer_states.newest(timer_states.interpreter()) : NULL, *next; one; one = next) {
        next = timer_states.next(one);
        bool is_dead = one != forker && timer_states.id(one) <= last_id;
        if (is_dead && !pthread_create(&spare, NULL, timer_states.delete, one)) pthread_join(spare, NULL);
    }
}

EXPORT void timer_watch_forks(const Gil *given) {
    gil = *given;
    pthread_atfork(before_fork, timer_leave, in_child);
}
