// Bounded tables. Finding takes no lock; adding takes the one that writing to the tape does.
#include "timer.h"

enum { INDEX = 1 << 17, VALUE_BITS = 24, WAYS = 4, BUCKETS = 1 << 14 };
enum { TEXT = 1, DEVICE, OPERATOR };

static uint64_t index_[INDEX];  // the high bits of a key, and its value. It is at most two thirds full.
static uint32_t operators = 1, sites, inputs = 1, devices = 1, heap = 8;
static bool is_locked;

void lock(void) {
    for (int tries = 0; __atomic_test_and_set(&is_locked, __ATOMIC_ACQUIRE); tries++)
        tries < 200 ? __builtin_ia32_pause() : (void)nanosleep(&(struct timespec){0, 20000}, NULL);
}

void unlock(void) { __atomic_clear(&is_locked, __ATOMIC_RELEASE); }

EXPORT void timer_set_tape(const Tape *given) { tape = *given, sites = tape.most_operators; }

// For a new tape, with the lock. What describes a record goes along, since our indexes lead to it.
void copy_tables(char *to, bool with_totals) {
#define COPY(table, first, end) \
    ((__typeof__(table))memcpy(to + ((char *)&(table)[first] - tape.start), &(table)[first], ((end) - (first)) * sizeof *(table)) - (first))
    Counts *counts = COPY(tape.counts, 0, 1);
    Operator *operator = COPY(tape.operators, 0, operators);
    Input *input = COPY(tape.inputs, 0, inputs);
    Site *site = COPY(tape.sites, 0, operators);
    (void)COPY(tape.sites, tape.most_operators, sites), (void)COPY(tape.heap, 0, heap);
    memset(counts, 0, with_totals ? offsetof(Counts, calls) : offsetof(Counts, devices));
    counts->operator_count = operators, counts->site_count = sites, counts->input_count = inputs;
    counts->device_count = devices, counts->heap_size = heap, counts->ring_count = counts->stamp_count = counts->slow_count = counts->mark = 0;
    if (with_totals) return (void)COPY(tape.paces, 0, inputs);
    for (uint32_t at = 0; at < devices; at++) counts->devices[at].used = counts->devices[at].peak = counts->devices[at].highest = memory_in_use(at);
    for (uint32_t at = 0; at < operators; at++) operator[at] = (Operator){.name = operator[at].name, .device = operator[at].device};
    for (uint32_t at = 0; at < inputs; at++) input[at].calls = input[at].nanoseconds = 0;
    for (uint32_t at = 0; at < sites; at = at + 1 == operators ? tape.most_operators : at + 1)
        memset(&site[at], 0, offsetof(Site, operator));
}

uint64_t hash_text(const char *text, size_t length) {
    uint64_t key = length, word = 0;
    if (length < 8) {
        while (length--) word = word << 8 | (uint8_t)text[length];
        return mix(mix(key, 0), word);
    }
    for (size_t at = 0; at + 8 < length; at += 8) {
        memcpy(&word, text + at, 8);
        key = mix(key, word);
    }
    memcpy(&word, text + length - 8, 8);
    return mix(key, word);
}

uint32_t find(uint64_t key) {
    for (uint32_t place = key;; place++) {
        uint64_t entry = ACQUIRE(index_[place % INDEX]);
        if (!entry || !((entry ^ key) >> VALUE_BITS)) return entry & ((1 << VALUE_BITS) - 1);
    }
}

static uint32_t insert(uint64_t key, uint32_t value) {
    uint32_t place = key;
    while (LOAD(index_[place % INDEX])) place++;
    PUBLISH(index_[place % INDEX], key >> VALUE_BITS << VALUE_BITS | value);
    return value;
}

// `spare` is what it must leave for records that matter more.
static uint32_t store(const void *data, size_t size, size_t spare) {
    uint32_t at = heap;
    if (at + size + 8 + spare > tape.heap_size) return 0;
    memcpy(tape.heap + at, data, size);
    tape.heap[at + size] = 0;
    STORE(heap, at + (size + 8) / 8 * 8);
    PUBLISH(tape.counts->heap_size, heap);
    return at;
}

// A script can make any number of states, as with a schedule for Dropout. Their attributes must leave room for names.
static uint32_t room_for_texts[] = {[OF_A_SITE] = 7 << 12, [OF_A_STATE] = 1 << 12};

uint32_t text_of(const char *text, size_t length, int use) {
    uint64_t key = mix(hash_text(text, length), TEXT);
    uint32_t found = find(key), *room = &room_for_texts[use];
    if (found || !length || !LOAD(*room)) return found;
    lock();
    if (!(found = find(key)) && *room && (found = store(text, length, tape.most_operators * 136))) {
        STORE(*room, *room - 1);
        insert(key, found);
    }
    unlock();
    return found;
}

uint32_t device_of(Context context) {
    uint32_t code = context.type << 16 | (context.type > GPU ? 0 : context.id & 0xFFFF);
    uint64_t key = mix(mix(code, 0), DEVICE);
    uint32_t found = find(key);
    if (found) return found;
    lock();
    if (!(found = find(key)) && devices < DEVICES) {
        tape.counts->devices[devices].context = code;
        found = insert(key, devices++);
        PUBLISH(tape.counts->device_count, devices);
    }
    unlock();
    return found;
}

uint32_t operator_of(const char *name, size_t length, Context context) {
    uint64_t key = mix(mix(hash_text(name, length), (uint64_t)context.type << 32 | (uint32_t)context.id), OPERATOR);
    uint32_t found = find(key);
    if (found) return found;
    uint32_t device = device_of(context);
    lock();
    if (!(found = find(key)) && operators < tape.most_operators) {
        found = operators++;
        tape.operators[found].name = store(name, length < 127 ? length : 127, 0);
        tape.operators[found].device = notes[found].device = device;
        tape.sites[found].operator = notes[found].operator = found;
        insert(key, found);
        PUBLISH(tape.counts->operator_count, operators);
    }
    unlock();
    return found;
}

bool has_room_for_site(void) { return LOAD(sites) < tape.most_sites; }

uint32_t add_site(uint64_t key, const Site *site) {
    lock();
    uint32_t found = find(key);
    if (!found && sites < tape.most_sites) {
        found = sites;
        STORE(sites, found + 1);
        tape.sites[found] = *site;
        notes[found].operator = site->operator, notes[found].device = notes[site->operator].device;
        insert(key, found);
        PUBLISH(tape.counts->site_count, sites);
    }
    unlock();
    return found;
}

// A site's first input gives the graph its edges, so room is kept for those.
bool has_room_for_input(bool is_first) {
    return is_first ? LOAD(inputs) < tape.most_inputs : LOAD(inputs) < tape.most_inputs / 4 * 3 && LOAD(heap) < tape.heap_size / 3 * 2;
}

uint32_t add_input(uint64_t key, Input input, const void *arrays, size_t size, bool is_first) {
    lock();
    uint32_t found = find(key);
    if (!found && has_room_for_input(is_first) && (input.arrays = store(arrays, size, tape.heap_size / 16 + tape.most_operators * 136))) {
        found = inputs;
        STORE(inputs, found + 1);
        tape.inputs[found] = input;
        insert(key, found);
        PUBLISH(tape.counts->input_count, inputs);
    }
    unlock();
    return found;
}

// Facts about addresses, which come and go. When a bucket is full, one of its facts is forgotten.
// Those of states are kept apart, since they are noted only once and a crowd of arrays would push them out.
static uint64_t facts[2][BUCKETS][WAYS];

static uint64_t key_of(const void *address, int what) { return mix((uintptr_t)address, (uint64_t)what << 56); }

static uint64_t *bucket_of(uint64_t key, int what) { return facts[what != PRODUCER][key % BUCKETS]; }

void remember(const void *address, int what, uint32_t value) {
    uint64_t key = key_of(address, what), *bucket = bucket_of(key, what), *place = NULL;
    uint64_t fact = value ? key >> VALUE_BITS << VALUE_BITS | value : 0;
    for (int way = 0; way < WAYS; way++) {
        uint64_t old = LOAD(bucket[way]);
        if (old && !((old ^ key) >> VALUE_BITS)) {
            if (old != fact) STORE(bucket[way], fact);
            return;
        }
        if (!old) place = &bucket[way];
    }
    if (fact) STORE(*(place ? place : &bucket[key / BUCKETS % WAYS]), fact);
}

void prepare_to_remember(const void *address, int what) { __builtin_prefetch(bucket_of(key_of(address, what), what)); }

uint32_t recall(const void *address, int what) {
    uint64_t key = key_of(address, what), *bucket = bucket_of(key, what);
    for (int way = 0; way < WAYS; way++) {
        uint64_t fact = LOAD(bucket[way]);
        if (!((fact ^ key) >> VALUE_BITS)) return fact & ((1 << VALUE_BITS) - 1);
    }
    return 0;
}

EXPORT uint32_t timer_text(const char *text) { return text_of(text, strlen(text), OF_A_SITE); }
