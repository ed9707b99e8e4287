/* The process's CPU time would count that of all its PEs, so a PE reads its main thread's. */
#include <pthread.h>
#include <time.h>

#include "internal.h"

extern int __real_clock_gettime(clockid_t, struct timespec *);

int __wrap_clock_gettime(clockid_t id, struct timespec *time) {
    if (id == CLOCK_PROCESS_CPUTIME_ID && !parweave_is_alone) pthread_getcpuclockid(parweave_main_thread, &id);
    return __real_clock_gettime(id, time);
}
