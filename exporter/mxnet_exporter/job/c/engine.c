// Hooks where MXNet queues its tasks. Each gets a wrapper, which carries what the script's thread knew.
#include <stdlib.h>

#include "engine.h"

enum { CLASSES = 8 };
enum { MOST_ALIKE = 255, MOST_UPDATES = 2047 };  // calls of one operator in a block; later ones share a site

int convention;
static struct { void **table, *methods[METHODS]; } classes[CLASSES];
static int class_count;
static uint32_t tickets;
static int (*push_sync_from_c)(void *, void *, void *, const Context *, void *, int, void *, int, void *, int, const char *);

void *original(void *object, int method) {
    void *found = NULL;  // an engine that is being destroyed has lost its table
    for (int index = 0; index < ACQUIRE(class_count); index++) {
        if (classes[index].table == *(void ***)object) return classes[index].methods[method];
        if (!found) found = classes[index].methods[method];
    }
    return found;
}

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
    task->label.pass = is_for_a_call ? thread->frame.label.pass : thread->script.pass;
    task->reason = thread->script.reason % REASONS;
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
    Script *script = &thread->script;
    uint32_t depth = script->depth % MOST_BLOCKS;
    if (script->blocks[depth] & FRESH) memset(thread->block_calls[depth], 0, sizeof thread->block_calls[depth]);
    uint16_t *calls = &thread->block_calls[depth][task->operator % ORDINALS];
    task->label.block = script->blocks[depth] &= ~FRESH, task->label.ordinal = *calls;
    *calls += *calls < (script->pass & UPDATE ? MOST_UPDATES : MOST_ALIKE);
    if (script->pass && !(script->pass & BACKWARD)) task->label.ticket = ADD(tickets, 1) + 1;
    script->depth |= HAS_PUSHED;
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
        count_push(task, thread->script.pass);
        STORE(task->reason, thread->script.reason % REASONS);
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
    thread->forward = thread->script.pass & BACKWARD && *(void **)op_state ? ticket_of_forward(node) : 0;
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

EXPORT Script *timer_script(void) { return &this_thread.script; }
