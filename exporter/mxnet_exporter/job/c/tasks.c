// Runs a wrapped task, and tells where each call begins and ends: MXNet casts, reorders and allocates for an operator
// before it calls it.
#include <stdlib.h>

#include "engine.h"

uint32_t errors;

void end_call(Thread *thread, uint64_t until) {
    Frame *frame = &thread->frame;
    if (frame->site == NO_SITE) return;
    Timing timing = {frame->site, frame->input, frame->since, less(until, frame->since), 0, 0};
    if (frame->label.context.type != GPU) measure_stall(thread, &timing);
    else timing.stalled = wait_for_turn(frame->label.context.id, timing.start, until, timing.start, until), timing.doubts = AT_MOST | UNCLOCKED;
    record(thread, timing);
    frame->site = NO_SITE, frame->since = until;
}

static void note_failure(void) { __atomic_fetch_or(&errors, 1, __ATOMIC_RELAXED); }

static void (*original_rethrow)(void *);

static void rethrow(void *error) {
    uint32_t failed = LOAD(errors) | 1;
    __atomic_compare_exchange_n(&errors, &failed, failed + 1, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    original_rethrow(error);
}

EXPORT bool timer_hook_errors(void *library) {
    return patch_import(library, "_ZSt17rethrow_exceptionNSt15__exception_ptr13exception_ptrE", rethrow, (void **)&original_rethrow);
}

// MXNet frees a task that an error has unwound.
__attribute__((used, visibility("hidden"))) int leave_task(int version, int phase) {
    Thread *thread = own_thread();
    (void)version;
    if (!(phase & CLEANING_UP)) return GO_ON;
    if (thread->frame.task && !thread->frame.is_computing) end_call(thread, thread->frame.until);
    thread->frame = (Frame){.site = NO_SITE}, thread->is_pushing_sync = false;
    write_calls(thread);
    note_failure();
    return GO_ON;
}

// Until an error is thrown, the engine skips runs without a word. So a change from such a time is taken to be past.
static void count_run(Task *task) {
    for (Change *current, *next; (current = ACQUIRE(task->running)) && (next = ACQUIRE(current->next));) {
        bool is_in_doubt = current->errors & 1 || current->errors != LOAD(errors);
        if (!is_in_doubt && (int32_t)(task->runs - next->push) < 0) break;
        task->running = next, task->runs = next->push;
        free(current);
    }
    task->runs++;
}

static Frame begin_task(Thread *thread, Task *task) {
    Frame outer = thread->frame;
    thread->frame = (Frame){.task = task, .label = task->label, .since = begin_clock(thread), .site = NO_SITE};
    if (task->running) thread->frame.label.pass = task->running->pass;
    thread->frame.label.reason = LOAD(task->reason);
    task->calls_before = thread->calls, task->handed_over = (Timing){.site = NO_SITE, .start = thread->frame.since};
    return outer;
}

// A task in which no operator ran is a call itself, as a copy is.
static void end_task(Thread *thread, Task *task) {
    Frame *frame = &thread->frame;
    if (thread->calls == task->calls_before && task->operator != NO_SITE) {
        if (task->is_copy) pass_on_producer(task->sources[0], task->sources[1]);
        frame->site = site_of_task(&frame->label, task->operator);
        frame->input = input_of_task(frame->site, frame->copied);
        thread->calls++;
    }
    if (frame->site != NO_SITE) end_call(thread, now());
    if (!frame->label.pass) add_to_errand(frame->label.errand, task->handed_over.start);  // else it has a layer
    frame->task = NULL;
    write_calls(thread);
}

// Only NaiveEngine runs one task inside another's call. That time is not the outer call's.
static void resume(Thread *thread, Frame outer, uint64_t began) {
    if (outer.task && outer.is_computing) outer.since += now() - began;
    thread->frame = outer;
}

void run_sync(Function *function, RunContext *context, Callback *first, Callback *second, Stacked stacked) {
    ON_ERROR(leave_task);
    Thread *thread = own_thread();
    Task *task = function->storage[0];
    Frame outer = begin_task(thread, task);
    uint64_t began = thread->frame.since;
    ((Invoker)task->inner.invoker)(&task->inner, context, first, second, stacked);
    end_task(thread, task);
    resume(thread, outer, began);
}

// Before the engine hears of it, so that whoever waits for a result finds its call counted.
static void complete(void *engine, void *argument, void *error) {
    Thread *thread = own_thread();
    Task *task = argument;
    Timing timing = task->handed_over;
    if (error) note_failure();
    if (thread->frame.task == task) {
        end_task(thread, task);
        read_gpu_times(thread);
    } else if (LOAD(state) && !error && (timing.site != NO_SITE || task->operator != NO_SITE)) {
        if (timing.site == NO_SITE) timing.site = task->operator;
        for (size_t index = 0; index < sizeof task->outputs / 8; index++)
            if (task->outputs[index] && task->outputs[index]->data) remember(task->outputs[index]->data, PRODUCER, timing.site);
        timing.nanoseconds = settle_errand(thread->frame.label.errand, timing) - timing.start, timing.doubts = UNCLOCKED;
        record(thread, timing);
        write_calls(thread);
    }
    task->complete.function(engine, task->complete.argument, error);
}

void run_async(Function *function, RunContext *context, Callback *first, Callback *second, Stacked stacked) {
    ON_ERROR(leave_task);
    Thread *thread = own_thread();
    Task *task = function->storage[0];
    count_run(task);
    if (!LOAD(state)) {
        Frame outer = thread->frame;
        thread->frame = (Frame){.site = NO_SITE, .is_passed_over = true};
        ((Invoker)task->inner.invoker)(&task->inner, context, first, second, stacked);
        thread->frame = outer;
        return;
    }
    Callback ours, **given = timer_layout.is_version_2 ? &second : &first, *callback = &stacked.callbacks[timer_layout.is_version_2];
    if (LOAD(convention) == BY_REFERENCE) ours = **given, callback = *given = &ours;
    task->complete = *callback;
    callback->function = complete, callback->argument = task;
    Frame outer = begin_task(thread, task);
    uint64_t began = thread->frame.since;
    ((Invoker)task->inner.invoker)(&task->inner, context, first, second, stacked);  // which may free the task
    read_gpu_times(thread);
    resume(thread, outer, began);
}

// One node of a graph that is bound. Here we see its arrays before MXNet casts them.
void run_node(char *executor, RunContext context, bool is_gpu) {
    __typeof__(run_node) *run = original(executor, RUN);
    if (!LOAD(state)) return run(executor, context, is_gpu);
    Thread *thread = own_thread();
    Frame *frame = &thread->frame;
    uint32_t calls = thread->calls;
    frame->executor_arrays = (const Vector *)(executor + 8), frame->casts_afterwards = false;
    run(executor, context, is_gpu);
    frame->executor_arrays = NULL;
    if (frame->casts_afterwards) frame->until = now();
    if (frame->task && !frame->is_computing && frame->site != NO_SITE && calls != thread->calls) {
        end_call(thread, frame->until);  // now, so that the clocks are read before MXNet casts for the next node
        if (frame->since < thread->read_at) frame->since = thread->read_at;
    }
    if (calls != thread->calls || frame->is_passed_over || !LOAD(state)) return;
    if ((*(int (***)(void *))executor)[EXECUTOR_TYPE](executor) == QUEUES_A_SUBGRAPH) return;
    ADD(tape.counts->unseen_calls, 1);
    if (frame->task) end_call(thread, frame->until), frame->since = now();  // its time is not the next call's
}
