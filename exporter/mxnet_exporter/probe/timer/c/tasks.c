// Hooks in the engine. Each task gets a wrapper, which carries what the script's thread knew, and tells where a call
// begins and ends: MXNet casts, reorders and allocates for an operator before it calls it.
#include <stdlib.h>

#include "timer.h"

enum { NEW_OPERATOR = 4, PUSH = 6, PUSH_ASYNC = 7, PUSH_SYNC = 14, RUN = 3, EXECUTOR_TYPE = 4, METHODS = 15, CLASSES = 8 };
enum { MOST_ALIKE = 255, MOST_UPDATES = 2047 };  // calls of one operator in a block; later ones share a site
enum { UNKNOWN, BY_VALUE, BY_REFERENCE };

// Old compilers pass a std::function's arguments on the stack, and new ones by pointer. We pass on both.
typedef struct { RunContext context; Callback callbacks[2]; } Stacked;
typedef void (*Invoker)(Function *, RunContext *, Callback *, Callback *, Stacked);

static struct { void **table, *methods[METHODS]; } classes[CLASSES];
static int class_count, convention;
static uint32_t tickets;
static uint32_t errors;  // odd from a task's failure until MXNet throws its error at whoever waits
static int (*push_sync_from_c)(void *, void *, void *, const Context *, void *, int, void *, int, void *, int, const char *);

static void *original(void *object, int method) {
    void *found = NULL;  // an engine that is being destroyed has lost its table
    for (int index = 0; index < ACQUIRE(class_count); index++) {
        if (classes[index].table == *(void ***)object) return classes[index].methods[method];
        if (!found) found = classes[index].methods[method];
    }
    return found;
}

// ---- On the thread that runs a task ----

void end_call(Thread *thread, uint64_t until) {
    Frame *frame = &thread->frame;
    if (frame->site == NO_SITE) return;
    record(thread, (Timing){frame->site, frame->input, frame->since, until - frame->since});
    frame->site = NO_SITE, frame->since = until;
}

static void note_failure(void) { __atomic_fetch_or(&errors, 1, __ATOMIC_RELAXED); }

static void (*original_rethrow)(void *);

static void rethrow(void *error) {
    uint32_t failed = LOAD(errors) | 1;
    __atomic_compare_exchange_n(&errors, &failed, failed + 1, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    original_rethrow(error);
}

// An error unwinds a task without its end, and MXNet then frees the task. The unwinder calls this on its way.
// A cleanup attribute would do the same, but would link in a second unwinder.
#define ON_ERROR(function) __asm__(".cfi_personality 0x1b, " #function)
enum { CLEANING_UP = 2, GO_ON = 8 };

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
    thread->frame = (Frame){.task = task, .label = task->label, .since = now(), .site = NO_SITE};
    if (task->running) thread->frame.label.pass = task->running->pass;
    thread->frame.label.reason = LOAD(task->reason);
    task->calls_before = thread->calls, task->handed_over = (Timing){NO_SITE, 0, thread->frame.since, 0};
    return outer;
}

// A task in which no operator ran is a call itself, as a copy is.
static void end_task(Thread *thread, Task *task) {
    Frame *frame = &thread->frame;
    if (thread->calls == task->calls_before && task->operator != NO_SITE) {
        if (task->is_copy) pass_on_producer(task->sources[0], task->sources[1]);
        frame->site = site_of_task(&frame->label, task->operator), frame->input = 0;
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

static void run_sync(Function *function, RunContext *context, Callback *first, Callback *second, Stacked stacked) {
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
        timing.nanoseconds = settle_errand(thread->frame.label.errand, timing) - timing.start;
        record(thread, timing);
        write_calls(thread);
    }
    task->complete.function(engine, task->complete.argument, error);
}

static void run_async(Function *function, RunContext *context, Callback *first, Callback *second, Stacked stacked) {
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
static void run_node(char *executor, RunContext context, bool is_gpu) {
    __typeof__(run_node) *run = original(executor, RUN);
    if (!LOAD(state)) return run(executor, context, is_gpu);
    Thread *thread = own_thread();
    Frame *frame = &thread->frame;
    uint32_t calls = thread->calls;
    frame->executor_arrays = (const Vector *)(executor + 8), frame->casts_afterwards = false;
    run(executor, context, is_gpu);
    frame->executor_arrays = NULL;
    if (frame->casts_afterwards) frame->until = now();
    if (calls != thread->calls || frame->is_passed_over || !LOAD(state)) return;
    if ((*(int (***)(void *))executor)[EXECUTOR_TYPE](executor) == QUEUES_A_SUBGRAPH) return;
    ADD(timer_tape.unseen_calls, 1);
    if (frame->task) end_call(thread, frame->until), frame->since = now();  // its time is not the next call's
}

// ---- On the thread that queues it ----

static bool manage(Function *to, const Function *from, int operation) {
    Task *task = from->storage[0];
    if (operation == CLONE) {
        ADD(task->references, 1);
        to->storage[0] = task;
    } else if (operation != DESTROY) {
        return task->inner.manager(to, &task->inner, operation);
    } else if (!__atomic_sub_fetch(&task->references, 1, __ATOMIC_ACQ_REL)) {
        task->inner.manager(&task->inner, &task->inner, DESTROY);
        for (Change *change = task->running, *next; change; change = next) next = change->next, free(change);
        free(task->memos);
        free(task);
    }
    return false;
}

static void tell_convention(const RunContext *context, void *unused) {
    (void)unused;
    STORE(convention, context->context.id);
}

// MXNet makes a std::function of ours, which push_sync then calls both ways at once.
static bool knows_convention(Thread *thread) {
    if (!LOAD(convention) && !thread->is_probing) {
        thread->is_probing = true;
        push_sync_from_c(tell_convention, NULL, NULL, &(Context){CPU, 0}, NULL, 0, NULL, 0, NULL, 0, NULL);
        thread->is_probing = false;
    }
    return LOAD(convention) == BY_VALUE || LOAD(convention) == BY_REFERENCE;
}

static Task *wrap(Thread *thread, Function *function, Invoker invoker, bool with_sources) {
    if (!function->manager || function->manager == manage || !knows_convention(thread)) return NULL;
    uint32_t inputs = with_sources ? thread->input_count : 0, outputs = with_sources ? thread->output_count : 0;
    Task *task = malloc(sizeof *task + (inputs + outputs) * sizeof(Source));
    if (!task) return NULL;
    *task = (Task){.inner = *function, .references = 1, .operator = NO_SITE, .input_count = inputs, .output_count = outputs};
    memcpy(task->sources, thread->sources, (inputs + outputs) * sizeof(Source));
    *function = (Function){{task}, manage, invoker};
    return task;
}

static void set_pass(Thread *thread, Task *task) {
    bool is_for_a_call = thread->frame.is_computing && thread->frame.task;
    task->label.pass = is_for_a_call ? thread->frame.label.pass : thread->pass, task->reason = thread->reason;
    if (is_for_a_call) task->label.origin = thread->frame.site;
}

static void wrap_call(Function *function, Invoker invoker, Context context, const char *name) {
    Thread *thread = own_thread();
    bool is_operator = name == thread->invoked;
    bool is_copy = thread->is_copying && !strncmp(name, "Copy", 4);
    thread->is_copying &= !is_copy;
    Task *task = wrap(thread, function, invoker, is_operator || is_copy);
    if (!task) return;
    task->is_copy = is_copy, task->label.forward = thread->forward;
    set_pass(thread, task);
    task->label.context = context, task->operator = operator_of(name, strlen(name), context);
    if (is_operator) thread->invoked = NULL;
    if (thread->is_pushing_sync || thread->frame.is_computing) return;  // the engine's own task round that of a call
    Block *block = &thread->blocks[thread->depth];
    uint16_t *calls = &block->calls[task->operator % ORDINALS];
    task->label.block = block->name, task->label.ordinal = *calls;
    *calls += *calls < (thread->pass & UPDATE ? MOST_UPDATES : MOST_ALIKE);
    if (thread->pass && !(thread->pass & BACKWARD)) task->label.ticket = ADD(tickets, 1) + 1;
    task->label.errand = errand_of(thread, name);
    thread->pushed = name, thread->latest = task->label, thread->latest_operator = task->operator;
}

static void push_sync(void *engine, Function *function, Context context, void *reads, void *writes, int property, int priority, const char *name) {
    Thread *thread = own_thread();
    if (thread->is_probing) {
        RunContext pointed = {.context = {CPU, BY_REFERENCE}};
        return ((Invoker)function->invoker)(function, &pointed, NULL, NULL, (Stacked){.context.context = {CPU, BY_VALUE}});
    }
    thread->is_pushing_sync = false;
    if (name && LOAD(state) && property != DELETES_VARIABLE) wrap_call(function, run_sync, context, name);
    thread->is_pushing_sync = true;
    ((__typeof__(push_sync) *)original(engine, PUSH_SYNC))(engine, function, context, reads, writes, property, priority, name);
    thread->is_pushing_sync = false;
}

static void push_async(void *engine, Function *function, Context context, void *reads, void *writes, int property, int priority, const char *name, bool waits) {
    if (name && LOAD(state) && property != DELETES_VARIABLE && !waits) wrap_call(function, run_async, context, name);
    ((__typeof__(push_async) *)original(engine, PUSH_ASYNC))(engine, function, context, reads, writes, property, priority, name, waits);
}

// Also while we are off, since a graph keeps these for as long as it lives.
static void *new_operator(void *engine, Function *function, void *reads, void *writes, int property, const char *name, bool waits) {
    if (property != DELETES_VARIABLE && !waits) wrap(&this_thread, function, run_async, false);
    return ((__typeof__(new_operator) *)original(engine, NEW_OPERATOR))(engine, function, reads, writes, property, name, waits);
}

static void count_push(Task *task, uint32_t pass) {
    uint32_t so_far = LOAD(errors);
    Change *change = !task->pushing || task->pushing->pass != pass || task->pushing->errors != so_far ? malloc(sizeof *change) : NULL;
    if (change) {
        *change = (Change){NULL, task->pushes, pass, so_far};
        PUBLISH(*(task->pushing ? &task->pushing->next : &task->running), change);
        task->pushing = change;
    }
    task->pushes++;
}

// An engine's operator begins with its function.
static void push(void *engine, Function *operator, Context context, int priority, bool profiles) {
    Task *task = operator->manager == manage ? operator->storage[0] : NULL;
    if (task && task->operator == NO_SITE) {
        Thread *thread = own_thread();
        if (!task->label.context.type) task->label.context = context;
        count_push(task, thread->pass);
        STORE(task->reason, thread->reason);
    }
    ((__typeof__(push) *)original(engine, PUSH))(engine, operator, context, priority, profiles);
}

// Imperative::InvokeOp, which is about to queue an operator. Here we see its arrays before MXNet casts them.
static void *(*original_invoke)(void *, void *, void *, const NodeAttrs *, const Vector *, const Vector *, void *, int, void *);

static uint32_t list_sources(const Vector *arrays, Source *sources) {
    uint32_t count = 0;
    for (char **array = (char **)arrays->begin; (char *)array < arrays->end && count < MOST_ARRAYS; array++)
        sources[count++] = source_of(*array);
    return count;
}

static void *invoke(void *result, void *self, void *context, const NodeAttrs *node, const Vector *inputs, const Vector *outputs, void *requests, int mode, void *op_state) {
    Thread *thread = own_thread();
    thread->invoked = node->op->name, thread->is_copying = false;
    thread->input_count = list_sources(inputs, thread->sources);
    thread->output_count = list_sources(outputs, thread->sources + thread->input_count);
    thread->forward = thread->pass & BACKWARD && *(void **)op_state ? ticket_of_forward(node) : 0;
    return original_invoke(result, self, context, node, inputs, outputs, requests, mode, op_state);
}

// CopyFromTo. Whatever reads the copy is fed by the layer that wrote the original.
static void (*original_copy)(const char *, const char *, int, bool);

__attribute__((used, visibility("hidden"))) int leave_copy(void) {
    this_thread.is_copying = false;
    return GO_ON;
}

static void copy(const char *from, const char *to, int priority, bool is_operator) {
    ON_ERROR(leave_copy);
    Thread *thread = own_thread();
    thread->invoked = NULL, thread->is_copying = true, thread->input_count = thread->output_count = 1;
    thread->sources[0] = source_of(from), thread->sources[1] = source_of(to);
    original_copy(from, to, priority, is_operator);
    thread->is_copying = false;
}

// ---- For Python ----

static bool hook_class(void **table, void *const *ours) {
    if (class_count == CLASSES) return false;
    classes[class_count].table = table;
    for (int method = 0; method < METHODS; method++) classes[class_count].methods[method] = ours[method] ? table[method] : NULL;
    PUBLISH(class_count, class_count + 1);
    for (int method = 0; method < METHODS; method++)
        if (ours[method] && !patch(&table[method], ours[method])) return false;
    return true;
}

// The classes are hooked, and not the engine: asking for that would make it before the script has chosen its kind.
EXPORT bool timer_hook_engine(void **table, void *push_sync_function) {
    push_sync_from_c = push_sync_function;
    return hook_class(table, (void *[METHODS]){[NEW_OPERATOR] = new_operator, [PUSH] = push, [PUSH_ASYNC] = push_async, [PUSH_SYNC] = push_sync});
}

EXPORT bool timer_hook_executor(void **table) { return hook_class(table, (void *[METHODS]){[RUN] = run_node}); }

EXPORT bool timer_hook_invoke(void *library, const char *symbol) {
    patch_import(library, "_ZN5mxnet10CopyFromToERKNS_7NDArrayES2_ib", copy, (void **)&original_copy);
    return patch_import(library, symbol, invoke, (void **)&original_invoke);
}

EXPORT bool timer_hook_errors(void *library) {
    return patch_import(library, "_ZSt17rethrow_exceptionNSt15__exception_ptr13exception_ptrE", rethrow, (void **)&original_rethrow);
}

// A network, a backward pass or an update begins on this thread.
EXPORT void timer_set_pass(uint32_t pass) {
    Thread *thread = own_thread();
    thread->pass = pass;
    if (!thread->depth) thread->blocks[0] = (Block){0};
}

// Returns the depth to go back to.
EXPORT uint32_t timer_enter_block(uint32_t name) {
    Thread *thread = own_thread();
    if (thread->depth == MOST_BLOCKS - 1) return thread->depth;
    thread->blocks[thread->depth + 1] = (Block){.name = name};
    return thread->depth++;
}

EXPORT void timer_leave_block(uint32_t depth) {
    Thread *thread = own_thread();
    thread->depth = depth % MOST_BLOCKS, thread->pushed = NULL;
}

// Returns the one before.
EXPORT uint32_t timer_set_reason(uint32_t reason) {
    uint32_t before = this_thread.reason;
    this_thread.reason = reason % REASONS;
    return before;
}
