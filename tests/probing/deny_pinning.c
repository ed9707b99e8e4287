/* Preloaded, this makes pinning fail as it does in a sandbox that forbids it. */
#include <errno.h>
#include <stddef.h>

int sched_setaffinity(int pid, size_t size, const void *mask) {
    errno = EPERM;
    return -1;
}
