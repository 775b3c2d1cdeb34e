// MXNet's C++ objects, as C sees them on x86-64. build_check.py confirms these layouts before any hook goes in.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct { char *begin, *end, *capacity; } Vector;
typedef const char *String;  // the old std::string: its length stands before its text
typedef struct { int32_t type, id; } Context;
typedef struct { Context context; void **stream, *rest[2]; } RunContext;
typedef struct { bool need_grad, is_train; RunContext run; } OpContext;
typedef struct { void (*function)(void *engine, void *argument, void *error); void *engine, *argument; } Callback;
typedef struct { String name; } Op;
typedef struct Pair { struct Pair *next; String key, value; } Pair;
typedef struct { Op *op; String name; void *buckets[2]; Pair *pairs; } NodeAttrs;  // a node begins with these
typedef struct { NodeAttrs *node; void *count; uint32_t index, version; } NodeEntry;
typedef struct { int32_t axes, allocated; int64_t sizes[]; } Shape;
typedef struct { void *data; size_t size; Context context; int32_t shared[2]; } Handle;  // a chunk begins with one

typedef struct Function {  // a std::function
    void *storage[2];
    bool (*manager)(struct Function *to, const struct Function *from, int operation);
    void *invoker;
} Function;

enum { CPU = 1, GPU = 2 };
enum { CLONE = 2, DESTROY = 3 };  // operations of a manager
enum { DELETES_VARIABLE = 5 };    // a property of a task
enum { QUEUES_A_SUBGRAPH = 3 };   // a type of executor

typedef struct {  // what differs from build to build
    uint32_t blob_size, array_size, shape_size, node_inputs, is_version_2;
} Layout;

static inline size_t length_of(String text) { return ((const size_t *)text)[-3]; }
