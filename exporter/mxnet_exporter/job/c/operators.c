// Hooks in MXNet's tables of operators. Each entry is a std::function, whose invoker we replace.
#include <stdlib.h>

#include "timer.h"

enum { HOOKS = 2048, WORTH_EXAMINING_NANOSECONDS = 100000 };
enum { ARRAYS = 1, STATEFUL = 2, HANDS_OVER = 4, FOREIGN_STATE = 8, MAKES_STATE = 16, GRADIENT = 32 };  // roles

typedef void *(*Invoker)(void *, void *, void *, void *, void *, void *);
typedef struct { Invoker original; uint32_t role; String operator; } Hook;

static Hook hooks[HOOKS];
static int hook_count;

// The call goes on on another thread, which may free its arrays at any time. Its task records it when it completes.
static void hand_over(Task *task, Timing timing, const Arguments *arguments) {
    task->handed_over = timing;
    const char *output = arguments->outputs->begin;
    for (size_t index = 0; index < sizeof task->outputs / 8; index++, output += timer_layout.array_size)
        task->outputs[index] = arguments->are_arrays && output < arguments->outputs->end ? *(Handle **)output : NULL;
}

// A task of a bound graph makes the same calls each time that it runs, and never runs twice at once.
static Memo *next_memo(Frame *frame) {
    Task *task = frame->task;
    uint32_t position = frame->position++, count = task->memo_count;
    if (task->operator != NO_SITE) return NULL;
    if (position >= count) {
        Memo *memos = realloc(task->memos, (position + 16) * sizeof *memos);
        if (!memos) return NULL;
        task->memos = memos, task->memo_count = position + 16;
        memset(memos + count, 0, (task->memo_count - count) * sizeof *memos);
    }
    return &task->memos[position];
}

static void compute(const Hook *hook, void *functor, void *first, OpContext *context, Vector *inputs, Vector *requests, Vector *outputs) {
    Thread *thread = own_thread();
    Frame *frame = &thread->frame;
    bool is_stateful = hook->role & STATEFUL;
    if (!frame->task || frame->is_computing || !LOAD(state) || !(is_stateful || ((NodeAttrs *)first)->op)) {
        hook->original(functor, first, context, inputs, requests, outputs);
        return;
    }
    end_call(thread, frame->until);
    Arguments arguments = {inputs, requests, outputs, hook->role & ARRAYS};
    const void *node = is_stateful ? *(void **)first : first;
    Memo once = {0}, *memo = next_memo(frame);
    memo = memo ? memo : &once;
    uint64_t shapes = memo == &once ? 0 : shapes_of(&arguments);
    bool is_known = memo->node == node && memo->pass == frame->label.pass && memo->shapes == shapes && !is_stateful;
    is_known &= memo->input && (memo->site >= tape.most_operators || !memo->pass);  // what finds no room is counted each time
    if (!is_known) {
        uint32_t found = is_stateful ? site_of_state(frame, hook->operator, node, !(hook->role & FOREIGN_STATE))
                                     : site_of_node(frame, node, &arguments);
        *memo = (Memo){node, shapes, frame->label.pass, found, input_of(found, frame, &arguments), false};
    }
    uint32_t site = memo->site;
    Timing timing = {.site = site, .input = memo->input, .start = frame->since};
    thread->calls++;
    if (hook->role & HANDS_OVER) {
        hand_over(frame->task, timing, &arguments);
        frame->task = NULL;
        hook->original(functor, first, context, inputs, requests, outputs);
        return;
    }
    bool is_on_gpu = frame->label.context.type == GPU;
    void *stream = is_on_gpu && context->run.stream ? *context->run.stream : NULL;
    before_call(thread, timing.input);
    if (stream) begin_on_gpu(thread, timing, stream);
    prepare_outputs(&arguments);
    __builtin_prefetch(&tape.sites[site]), __builtin_prefetch(&tape.inputs[timing.input]);
    __builtin_prefetch(&notes[site]), __builtin_prefetch(memo + 2);
    frame->is_computing = true, frame->site = site;
    hook->original(functor, first, context, inputs, requests, outputs);
    if (stream) end_on_gpu(thread, stream);
    frame->is_computing = false, frame->input = timing.input, frame->until = now();
    if (stream) frame->site = NO_SITE, frame->since = frame->until;
    if (!frame->task) return;  // an error in a task that it ran has left us another's frame
    memo->casts_afterwards |= note_outputs(site, is_known && !memo->casts_afterwards ? NULL : frame, &arguments);
    frame->casts_afterwards = memo->casts_afterwards;
    if (!is_on_gpu && frame->until - frame->since > WORTH_EXAMINING_NANOSECONDS) look_for_denormals(site, &arguments, frame->until);
}

__attribute__((noinline)) static void *dispatch(void *a, void *b, void *c, void *d, void *e, void *f, const Hook *hook) {
    if (hook->role & GRADIENT) {  // the result, the functor and the node come first
        note_recorded(&this_thread, *(NodeAttrs **)c);
        return hook->original(a, b, c, d, e, f);
    }
    if (hook->role & MAKES_STATE) {
        void *result = hook->original(a, b, c, d, e, f);
        note_state(c, *(void **)a);
        return result;
    }
    compute(hook, a, b, c, d, e, f);
    return NULL;
}

// One entry point for each hook, since the arguments do not say which function was called.
#define EACH8(F, n) F(n##0) F(n##1) F(n##2) F(n##3) F(n##4) F(n##5) F(n##6) F(n##7)
#define EACH64(F, n) EACH8(F, n##0) EACH8(F, n##1) EACH8(F, n##2) EACH8(F, n##3) EACH8(F, n##4) EACH8(F, n##5) EACH8(F, n##6) EACH8(F, n##7)
#define EACH512(F, n) EACH64(F, n##0) EACH64(F, n##1) EACH64(F, n##2) EACH64(F, n##3) EACH64(F, n##4) EACH64(F, n##5) EACH64(F, n##6) EACH64(F, n##7)
#define EACH(F) EACH512(F, 00) EACH512(F, 01) EACH512(F, 02) EACH512(F, 03)
#define DEFINE(n) \
    static void *entry##n(void *a, void *b, void *c, void *d, void *e, void *f) { return dispatch(a, b, c, d, e, f, &hooks[n]); }
#define LIST(n) entry##n,
EACH(DEFINE)
static const Invoker entries[HOOKS] = {EACH(LIST)};

// `operator` is the name of a stateful one, and else NULL, so that the others can share hooks.
EXPORT bool timer_hook_operator(Function *function, uint32_t role, String operator) {
    Hook wanted = {function->invoker, role, operator};
    int index = 0;
    while (index < hook_count && (hooks[index].original != wanted.original || hooks[index].role != role || hooks[index].operator != operator))
        index++;
    if (index == HOOKS) return false;
    if (index == hook_count) hooks[hook_count++] = wanted;
    PUBLISH(function->invoker, (void *)entries[index]);
    return true;
}
