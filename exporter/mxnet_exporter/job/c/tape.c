// Moves the tape between a file and private memory. Its address stays, so no pointer to it goes stale.
#define _GNU_SOURCE
#include <sys/mman.h>

#include "timer.h"

// To private memory if `file` is -1.
bool move_tape(int file, bool with_totals) {
    int flags = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
    char *fresh = mmap(NULL, tape.size, PROT_READ | PROT_WRITE, flags, file, 0);
    if (fresh == MAP_FAILED) return false;
    lock();
    copy_tables(fresh, with_totals);
    bool has_moved = mremap(fresh, tape.size, tape.size, MREMAP_MAYMOVE | MREMAP_FIXED, tape.start) != MAP_FAILED;
    if (has_moved) restart_rings();
    unlock();
    if (!has_moved) munmap(fresh, tape.size);
    return has_moved;
}

// Leaves zeros in its place. It is safe in a signal's handler.
bool drop_tape(void) {
    STORE(state, 0);
    return mmap(tape.start, tape.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) != MAP_FAILED;
}

EXPORT bool timer_move_tape(int file, bool with_totals) { return move_tape(file, with_totals); }
