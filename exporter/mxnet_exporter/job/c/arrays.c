// A call's arrays: their shapes and types, and which call wrote each. That gives the graph its edges in every mode.
#include <stdlib.h>

#include "timer.h"

enum { MOST_AXES = 8, SAMPLED_VALUES = 64 };

typedef struct {
    const Shape *shape;
    int32_t dtype, storage;
    const Handle *chunk;
    const void *data;  // the start of its memory
} View;

static size_t count_of(const Vector *list, bool are_arrays) {
    uint32_t size = list->end - list->begin;
    return size / (are_arrays ? timer_layout.array_size : timer_layout.blob_size);
}

static inline bool has(const Vector *list, size_t index, bool are_arrays) {
    return list->begin + index * (are_arrays ? timer_layout.array_size : timer_layout.blob_size) < list->end;
}

static const int64_t *sizes_of(const Shape *shape) {
    int inline_axes = timer_layout.shape_size / 8 - 2;
    return shape->axes > inline_axes ? (const int64_t *)shape->sizes[inline_axes] : shape->sizes;
}

static inline View view_of(const Vector *list, size_t index, bool are_arrays) {
    const char *at = list->begin + index * (are_arrays ? timer_layout.array_size : timer_layout.blob_size);
    const int32_t *types = (const int32_t *)(at + timer_layout.shape_size);
    const void *first = *(void *const *)at;
    if (!are_arrays) return (View){(const Shape *)(at + 8), types[2], 0, NULL, first};
    return (View){(const Shape *)(at + 16), types[6], types[8], first, NULL};
}

static const void *data_of(View view) { return view.chunk ? view.chunk->data : view.data; }

Source source_of(const char *array) {
    View view = view_of(&(Vector){.begin = (char *)array}, 0, true);
    return (Source)view.chunk | (view.storage > 0 ? view.storage & 3 : 0);
}

static const Handle *chunk_of(Source source) { return (const Handle *)(source & ~(Source)3); }

void pass_on_producer(Source from, Source to) {
    if (from && to && chunk_of(to)->data) remember(chunk_of(to)->data, PRODUCER, recall(chunk_of(from)->data, PRODUCER));
}

enum { INPUT, OUTPUT };

static inline View true_array(const Frame *frame, const Arguments *arguments, int side, size_t index) {
    View view = view_of(side == INPUT ? arguments->inputs : arguments->outputs, index, arguments->are_arrays);
    const Task *task = frame->task;
    Source source = 0;
    if (frame->executor_arrays) {
        const char *array = frame->executor_arrays[side].begin + index * timer_layout.array_size;
        source = array < frame->executor_arrays[side].end ? source_of(array) : 0;
    } else if (index < (side == INPUT ? task->input_count : task->output_count)) {
        source = task->sources[side * task->input_count + index];
    }
    if (source) view.chunk = chunk_of(source), view.storage = source & 3;
    return view;
}

static uint64_t elements_in(const Shape *shape) {
    uint64_t elements = shape->axes >= 0;
    for (int axis = 0; axis < shape->axes; axis++) elements *= sizes_of(shape)[axis] > 0 ? sizes_of(shape)[axis] : 0;
    return elements;
}

static uint64_t bytes_of(View view) {
    static const uint8_t item_bytes[] = {4, 8, 2, 1, 4, 1, 8, 1, 2, 2, 4, 8, 2};
    return (uint32_t)view.dtype < sizeof item_bytes ? elements_in(view.shape) * item_bytes[view.dtype] : 0;
}

uint64_t bytes_in(const char *blob) { return bytes_of(view_of(&(Vector){.begin = (char *)blob}, 0, false)); }

static int64_t *describe(int64_t *out, View view, uint32_t producer, bool is_written) {
    int axes = view.shape->axes < 0 || view.shape->axes > MOST_AXES ? UINT8_MAX : view.shape->axes;
    uintptr_t identity = view.chunk ? (uintptr_t)view.chunk : (uintptr_t)view.data;
    Array array = {identity, producer, view.dtype, view.storage, is_written, axes};
    memcpy(out, &array, sizeof array);
    out += sizeof array / 8;
    for (int axis = 0; axes != UINT8_MAX && axis < axes; axis++) *out++ = sizes_of(view.shape)[axis];
    return out;
}

static bool is_written(const Arguments *arguments, size_t index) {
    const int32_t *request = (const int32_t *)arguments->requests->begin + index;
    return (const char *)request >= arguments->requests->end || *request;
}

static size_t at_most(size_t count) { return count < MOST_ARRAYS ? count : MOST_ARRAYS; }

__attribute__((noinline)) static uint32_t new_input(uint64_t key, uint32_t site, uint32_t edges, const Frame *frame, const Arguments *arguments) {
    bool is_first = !LOAD(notes[site].input_key), are_arrays = arguments->are_arrays;
    if (!has_room_for_input(is_first)) return 0;
    Input input = {.site = site, .edges = edges, .inputs = at_most(count_of(arguments->inputs, are_arrays))};
    input.outputs = at_most(count_of(arguments->outputs, are_arrays));
    int64_t *arrays = malloc((input.inputs + input.outputs) * (2 + MOST_AXES) * sizeof *arrays), *out = arrays;
    if (!arrays) return 0;
    for (size_t index = 0; index < input.inputs; index++) {
        View view = true_array(frame, arguments, INPUT, index);
        if (view.storage > 0 && !are_arrays) view.storage |= MADE_DENSE;
        out = describe(out, view, recall(data_of(view), PRODUCER), false);
    }
    uint64_t bytes = 0;
    for (size_t index = 0; index < input.outputs; index++) {
        View view = true_array(frame, arguments, OUTPUT, index);
        out = describe(out, view, 0, is_written(arguments, index)), bytes += bytes_of(view);
    }
    uint32_t added = add_input(key, input, arrays, (out - arrays) * 8, is_first);
    if (added && frame->label.context.type != GPU) STORE(output_pages[added], in_32_bits(bytes / 4096));
    free(arrays);
    return added;
}

static inline uint64_t with_shape(uint64_t key, View view) {
    const int64_t *sizes = sizes_of(view.shape);
    uint64_t own = (uint32_t)view.dtype << 8 | (uint8_t)view.storage;
    for (int axis = 0; axis < view.shape->axes; axis++) own = (own + 1) * 0x9E3779B97F4A7C15 + sizes[axis];
    return mix(key, own);
}

// Of the inputs as the operator is given them, which are in the cache.
uint64_t shapes_of(const Arguments *arguments) {
    uint64_t key = 0;
    for (size_t index = 0; has(arguments->inputs, index, arguments->are_arrays); index++)
        key = with_shape(key, view_of(arguments->inputs, index, arguments->are_arrays));
    return key;
}

// The same shapes from other producers are another input: a network may change, or use a layer twice.
uint32_t input_of(uint32_t site, const Frame *frame, const Arguments *arguments) {
    bool has_edges = site >= tape.most_operators && !(frame->label.pass & (BACKWARD | UPDATE));
    uint64_t key = mix(site, 0), edges = 0;
    for (size_t index = 0; index < MOST_ARRAYS && has(arguments->inputs, index, arguments->are_arrays); index++) {
        View view = true_array(frame, arguments, INPUT, index);
        key = with_shape(key, view);
        if (has_edges) edges = mix(edges, recall(data_of(view), PRODUCER));
    }
    // The inputs of `zeros`, or of a mean's gradient, do not show how much it does.
    if (has(arguments->outputs, 0, arguments->are_arrays)) key = with_shape(key, view_of(arguments->outputs, 0, arguments->are_arrays));
    // Most sites meet one input again and again. Its number shares a word with its key, for other threads' sake.
    uint64_t latest = LOAD(notes[site].input_key);
    key = mix(mix(key, 0), edges);
    if (latest && !((latest ^ key) >> 16)) return latest & 0xFFFF;
    uint32_t input = find(key);
    if (input || (input = new_input(key, site, edges, frame, arguments))) STORE(notes[site].input_key, key >> 16 << 16 | input);
    else ADD(tape.counts->calls_without_input, 1);
    return input;
}

// For a task in which no operator ran: the bytes that it copied, to three binary digits. It has no outputs.
uint32_t input_of_task(uint32_t site, uint64_t bytes) {
    uint64_t dropped = less(61, __builtin_clzll(bytes | 1)), key = mix(mix(site, 0), bytes >> dropped << dropped);
    struct { Array array; int64_t size; } arrays = {{.dtype = 3, .axes = 1}, bytes};
    uint32_t input = find(key);
    return input || !has_room_for_input(false) ? input : add_input(key, (Input){.site = site, .inputs = 1}, &arrays, sizeof arrays, false);
}

uint32_t producer_of_input(int which, const Frame *frame, const Arguments *arguments) {
    size_t count = count_of(arguments->inputs, arguments->are_arrays);
    return count ? recall(data_of(true_array(frame, arguments, INPUT, which == LAST ? count - 1 : 0)), PRODUCER) : 0;
}

// So that noting them after the call waits for no memory.
void prepare_outputs(const Arguments *arguments) {
    for (size_t index = 0; !arguments->are_arrays && has(arguments->outputs, index, false); index++)
        prepare_to_remember(view_of(arguments->outputs, index, false).data, PRODUCER);
}

// True if MXNet is going to cast one. With no frame, they are known to be the graph's own.
bool note_outputs(uint32_t site, const Frame *frame, const Arguments *arguments) {
    bool casts = false;
    for (size_t index = 0; has(arguments->outputs, index, arguments->are_arrays); index++) {
        if (!is_written(arguments, index)) continue;
        View view = frame ? true_array(frame, arguments, OUTPUT, index) : view_of(arguments->outputs, index, arguments->are_arrays);
        casts |= view.data && view.data != data_of(view);
        if (data_of(view)) remember(data_of(view), PRODUCER, site < tape.most_operators ? 0 : site);
    }
    return casts;
}

// In the second input, which is a layer's weight. At most once a second.
void look_for_denormals(uint32_t site, const Arguments *arguments, uint64_t time) {
    if (time - LOAD(notes[site].examined) < 1000000000) return;
    STORE(notes[site].examined, time);
    if (count_of(arguments->inputs, arguments->are_arrays) < 2) return;
    View view = view_of(arguments->inputs, 1, arguments->are_arrays);
    uint64_t count = elements_in(view.shape), size = view.dtype ? 8 : 4, denormal = 0;
    if ((uint32_t)view.dtype > 1 || view.storage || !count || !data_of(view)) return;
    if (view.chunk && (view.chunk->size < count * size || view.chunk->context.type == GPU)) return;
    for (uint64_t sample = 0; sample < SAMPLED_VALUES; sample++) {
        uint64_t bits = 0;
        memcpy(&bits, (const char *)data_of(view) + mix(sample, 0) % count * size, size);
        denormal += (bits << (65 - 8 * size)) - 1 < (1ull << (view.dtype ? 53 : 56)) - 1;
    }
    STORE(tape.sites[site].denormal, denormal + 1);
}
