// Notes on the tape how the process ends, where no Python code runs: at `_exit`, at `exec` and at a fatal signal.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "timer.h"

static pid_t owner;  // of the tape. A child of vfork shares our memory.
static char stacks_path[PATH_MAX];
static mode_t stacks_mode;
static struct sigaction earlier[NSIG];
static void *(*own_thread_state)(void);
static const char *(*write_stacks)(int file, void *interpreter, void *current);  // faulthandler's

void forget_ending(void) { owner = 0; }

// True if that is the first word on it.
static bool note_ending(uint32_t ending) {
    uint32_t running = RUNNING;
    return owner == getpid() && __atomic_compare_exchange_n(&tape.counts->ending, &running, ending, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

// Of a failing status, Python's own exit hook knows better: uWSGI ends its workers with 30.
static void at_exit(int status, void *unused) {
    (void)unused;
    if (status & 0xFF) note_ending(FAILED);
    else if (owner == getpid()) STORE(tape.counts->ending, FINISHED);
}

static void exit_at_once(int status) {
    if (owner == getpid() && status & 0xFF) STORE(tape.counts->ending, FAILED);
    at_exit(status, NULL), _exit(status);
}

static int after_exec(bool was_noted, int result) {
    if (was_noted) STORE(tape.counts->ending, RUNNING);
    return result;
}

static int execute_with(const char *path, char *const *words, char *const *variables) {
    bool was_noted = note_ending(FINISHED);
    return after_exec(was_noted, execve(path, words, variables));
}

static int execute(const char *path, char *const *words) { return execute_with(path, words, environ); }

static int execute_file(int file, char *const *words, char *const *variables) {
    bool was_noted = note_ending(FINISHED);
    return after_exec(was_noted, fexecve(file, words, variables));
}

// Leaves the signal to whoever had it before. Python's `signal` module sees no change.
static void on_fatal_signal(int number, siginfo_t *about, void *context) {
    int error = errno;
    (void)context;
    bool is_on_tape = number == SIGBUS && about->si_code > 0 && (size_t)((char *)about->si_addr - tape.start) < tape.size;
    if (is_on_tape && drop_tape()) return;  // someone has cut the file short, or its disk has failed
    sigaction(number, &earlier[number], NULL);
    if (about->si_code <= 0) raise(number);  // it waits until we return. A fault just happens again.
    int file = owner == getpid() ? open(stacks_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, stacks_mode) : -1;
    if (owner == getpid() && (file >= 0 || errno != EEXIST)) tape.counts->signal = number, tape.counts->signal_time = now();
    if (file >= 0 && write_stacks) write_stacks(file, NULL, own_thread_state());
    if (file >= 0) close(file);
    errno = error;
}

// For a tape that is a file. The hooks stay for the life of the process.
EXPORT void timer_watch_ending(const char *path, mode_t mode, void *(*thread_state)(void), void *writer) {
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    bool is_first = !own_thread_state;
    snprintf(stacks_path, sizeof stacks_path, "%s", path);
    owner = getpid(), stacks_mode = mode, own_thread_state = thread_state, write_stacks = writer;
    if (!is_first) return;
    on_exit(at_exit, NULL);
    patch_python(thread_state, "_exit", exit_at_once), patch_python(thread_state, "execv", execute);
    patch_python(thread_state, "execve", execute_with), patch_python(thread_state, "fexecve", execute_file);
    struct sigaction ours = {.sa_sigaction = on_fatal_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (const int *number = fatal; number < fatal + sizeof fatal / sizeof *fatal; number++)
        if (!sigaction(*number, NULL, &earlier[*number]) && earlier[*number].sa_handler != SIG_IGN) sigaction(*number, &ours, NULL);
}

EXPORT void timer_forget_ending(void) { forget_ending(); }
