// Every array's bytes pass through three methods of MXNet's storage. They are counted even while we are off.
#include "timer.h"

enum { ALLOCATE = 0, FREE = 2, FREE_DIRECTLY = 3 };
enum { BUCKETS = 1 << 12, WAYS = 4 };

static void *methods[FREE_DIRECTLY + 1];
static int64_t used[DEVICES];

int64_t memory_in_use(uint32_t device) { return LOAD(used[device]); }

// When an output of dynamic shape shrinks, its handle forgets how much was allocated. So sizes are noted, while there is room.
typedef struct { void *data; size_t size; } Allocation;
static Allocation allocations[BUCKETS][WAYS] __attribute__((aligned(64)));

static Allocation *bucket_of(const Handle *handle) { return allocations[mix((uintptr_t)handle->data, 0) % BUCKETS]; }

static void note_size(const Handle *handle) {
    for (Allocation *one = bucket_of(handle), *end = one + WAYS; one < end; one++) {
        void *none = NULL;
        if (LOAD(one->data) || !__atomic_compare_exchange_n(&one->data, &none, handle->data, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) continue;
        STORE(one->size, handle->size);
        return;
    }
}

static size_t take_size(const Handle *handle) {
    for (Allocation *one = bucket_of(handle), *end = one + WAYS; one < end; one++) {
        if (LOAD(one->data) != handle->data) continue;
        size_t size = LOAD(one->size);
        PUBLISH(one->data, NULL);
        return size;
    }
    return handle->size;
}

static void raise_to(int64_t *peak, int64_t bytes) {
    for (int64_t old = LOAD(*peak); bytes > old;)
        if (__atomic_compare_exchange_n(peak, &old, bytes, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) break;
}

static void change(const Handle *handle, int64_t bytes) {
    uint32_t index = device_of(handle->context);
    Device *device = &tape.counts->devices[index];
    int64_t before = LOAD(used[index]), after;
    do after = before + bytes > 0 ? before + bytes : 0;  // it may have been allocated before we came
    while (!__atomic_compare_exchange_n(&used[index], &before, after, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    raise_to(&device->peak, after), raise_to(&device->highest, after);
    do __atomic_store_n(&device->used, before = after, __ATOMIC_SEQ_CST);  // until no other thread came between
    while ((after = LOAD(used[index])) != before);
}

static void allocate(void *storage, Handle *handle, bool may_fail) {
    ((__typeof__(allocate) *)methods[ALLOCATE])(storage, handle, may_fail);
    if (!handle->data) return;
    note_size(handle);
    change(handle, handle->size);
}

// MXNet 1 passes the handle on the stack, and MXNet 2 by pointer.
static void release(int method, void *storage, const Handle *pointed, Handle stacked) {
    const Handle *handle = timer_layout.is_version_2 ? pointed : &stacked;
    if (handle->data) {
        change(handle, -take_size(handle));
        remember(handle->data, PRODUCER, 0);
    }
    ((void (*)(void *, const Handle *, Handle))methods[method])(storage, pointed, stacked);
}

static void free_to_pool(void *storage, const Handle *pointed, Handle stacked) { release(FREE, storage, pointed, stacked); }
static void free_directly(void *storage, const Handle *pointed, Handle stacked) { release(FREE_DIRECTLY, storage, pointed, stacked); }

EXPORT bool timer_hook_storage(void **table) {
    memcpy(methods, table, sizeof methods);
    return patch(&table[FREE], free_to_pool) && patch(&table[FREE_DIRECTLY], free_directly) && patch(&table[ALLOCATE], allocate);
}
