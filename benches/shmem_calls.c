/* What one OpenSHMEM call costs, on two PEs and with its data in the cache. Prints "call,ns" rows. */
#include <shmem.h>
#include <stdio.h>

#include "timing.h"

static long *words, sync_array[SHMEM_SYNC_SIZE];
static int me;

static void meet(void) { shmem_barrier_all(); }

static double max_of_all(double value) {
    static double own;
    own = value;
    meet();
    double other = shmem_double_g(&own, 1 - me);
    meet();
    return other > value ? other : value;
}

/* PE 0 makes the call, and PE 1 too if it is `collective`. */
#define CASES(X) \
    X(p, 0, shmem_long_p(words, step, 1)) \
    X(put_64_bytes, 0, shmem_long_put(words, words + 64, 8, 1)) \
    X(g, 0, shmem_long_g(words, 1)) \
    X(atomic_fetch_add, 0, shmem_long_atomic_fetch_add(words, 1, 1)) \
    X(quiet, 0, shmem_quiet()) \
    X(wait_until, 0, shmem_long_wait_until(words + 128, SHMEM_CMP_EQ, 0)) \
    X(barrier_all, 1, shmem_barrier_all()) \
    X(broadcast, 1, shmem_broadcast64(words, words + 64, 1, 0, 0, 0, 2, sync_array)) \
    X(fcollect, 1, shmem_fcollect64(words, words + 64, 1, 0, 0, 2, sync_array)) \
    X(sum_to_all, 1, shmem_long_sum_to_all(words, words + 64, 1, 0, 0, 2, words + 192, sync_array))

#define DEFINE(name, collective, call) \
    static double name(const void *unused, int steps) { \
        (void)unused; \
        meet(); \
        double start = now(); \
        for (int step = 0; (collective || me == 0) && step < steps; step++) call; \
        return max_of_all(now() - start); \
    }
CASES(DEFINE)

#define REPORT(name, collective, call) \
    ns = median_step_ns(2, 0.003, name, NULL); \
    if (me == 0) printf(#name ",%.1f\n", ns);

int main(void) {
    double ns;
    shmem_init();
    me = shmem_my_pe();
    if (shmem_n_pes() != 2) fputs("run this on two PEs\n", stderr), shmem_global_exit(2);
    words = shmem_calloc(256, sizeof *words);
    CASES(REPORT)
    shmem_finalize();
}
