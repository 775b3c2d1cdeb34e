/* Which card is which GPU, and the calls of CUDA's driver that tell.
 * Card 0 has a UUID of all a's, card 1 of all b's, and so on. The last card is the fastest, so CUDA counts backward. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "standin.h"

enum { OK = 0, NOT_INITIALIZED = 3, INVALID_DEVICE = 101 };
static int card_of[MAX_GPUS], initialized;

int standin_cards(void) {
    int cards = atoi(getenv("STANDIN_GPUS") ?: "4");
    return cards < MAX_GPUS ? cards : MAX_GPUS;
}

typedef struct { Card cards[MAX_GPUS]; int64_t polls[MAX_GPUS]; } Shared;
extern int64_t fake_nvml_polls[MAX_GPUS];

/* The cards of the process that uses them, for NVML in another. NULL without $FAKE_NVML. */
static Shared *shared(void) {
    static Shared *cards;
    char path[4096];
    if (cards || !getenv("FAKE_NVML")) return cards;
    snprintf(path, sizeof path, "%s/cards", getenv("FAKE_NVML"));
    int file = open(path, O_RDWR | O_CREAT, 0600), size = sizeof(Shared);
    if (file >= 0 && !ftruncate(file, size)) cards = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return cards;
}

static void *publish(void *unused) {
    for (;; usleep(5000))
        for (int card = 0; card < MAX_GPUS; card++)
            shared()->cards[card] = standin_card(card), fake_nvml_polls[card] = shared()->polls[card];
}

void standin_note_poll(int card) {
    if (shared()) shared()->polls[card]++;
}

static void number_the_cards(void) {
    int cards = standin_cards(), by_bus = !strcmp(getenv("CUDA_DEVICE_ORDER") ?: "", "PCI_BUS_ID"), gpus = 0;
    char *listed = strdup(getenv("CUDA_VISIBLE_DEVICES") ?: "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"), *rest = listed;
    for (char *entry; (entry = strsep(&rest, ",")) && *entry && gpus < cards;) {
        int is_uuid = !strncmp(entry, "GPU-", 4), number = is_uuid ? entry[4] - 'a' : atoi(entry);
        if (number < 0 || number >= cards) break;
        card_of[gpus++] = is_uuid || by_bus ? number : cards - 1 - number;
    }
    free(listed);
    standin_knobs.gpus = gpus;
    initialized = 1;
    pthread_t thread;
    if (shared()) pthread_create(&thread, NULL, publish, NULL);
}

void standin_initialize(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, number_the_cards);
}

Card standin_card(int card) {
    if (!initialized && shared() && shared()->cards[card].process) return shared()->cards[card];
    Card state = {.total_bytes = standin_knobs.memory_bytes, .others_bytes = standin_knobs.others_bytes, .process = getpid()};
    for (int gpu = 0; initialized && gpu < standin_knobs.gpus; gpu++)
        if (card_of[gpu] == card) {
            state.own_bytes = standin_ledger.gpu[gpu].used_bytes, state.busy_ns = standin_ledger.gpu[gpu].busy_ns;
            state.has_context = standin_ledger.gpu[gpu].contexts;
        }
    return state;
}

static int status(int gpu) { return !initialized ? NOT_INITIALIZED : gpu < standin_knobs.gpus ? OK : INVALID_DEVICE; }

int cuInit(void) { return standin_initialize(), OK; }
int cuDeviceGetCount(int *count) { *count = standin_knobs.gpus; return initialized ? OK : NOT_INITIALIZED; }
int cuDeviceGet(int *device, int gpu) { *device = gpu; return status(gpu); }

int cuDeviceGetUuid(unsigned char *uuid, int gpu) {
    memset(uuid, (card_of[gpu] + 10) % 16 * 0x11, 16);
    return status(gpu);
}

int cuDevicePrimaryCtxGetState(int gpu, unsigned *flags, int *active) {
    *flags = 0, *active = standin_ledger.gpu[gpu].contexts;
    return status(gpu);
}
