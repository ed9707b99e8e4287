/* `clock`, on the PE's CPU time. In a file of its own, so that `program.rs` can tell who uses it. */
#include <time.h>

#include "internal.h"

REPLACEMENT clock_t clock(void) {
    struct timespec time;
    if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time)) return -1;
    return time.tv_sec * CLOCKS_PER_SEC + time.tv_nsec / (1000000000 / CLOCKS_PER_SEC);
}
