/* Times an OpenSHMEM library on the work of one_sided.h. */
#include <shmem.h>

#include "one_sided.h"

/* OpenSHMEM 1.4, which Open MPI 4 implements, has no signalling put. */
static void put_signal(const void *source, size_t bytes, int rank, long signal) {
    shmem_putmem(exposed->inbox, source, bytes, rank);
    shmem_fence();
    shmem_long_p(&exposed->signals, signal, rank);
}

static void await_signal(long signal) { shmem_long_wait_until(&exposed->signals, SHMEM_CMP_GE, signal); }
static void add_one(int rank, size_t index) { shmem_long_atomic_add(&exposed->table[index], 1, rank); }
static void meet(void) { shmem_barrier_all(); }

typedef void Reduction(double *, const double *, int, int, int, int, double *, long *);

static double reduce(Reduction *reduction, double value) {
    static double source, result, work[SHMEM_REDUCE_MIN_WRKDATA_SIZE];
    static long sync[SHMEM_REDUCE_SYNC_SIZE];
    for (int i = 0; i < SHMEM_REDUCE_SYNC_SIZE; i++) sync[i] = SHMEM_SYNC_VALUE;
    source = value;
    shmem_barrier_all();
    reduction(&result, &source, 1, 0, 0, ranks, work, sync);
    shmem_barrier_all();
    return result;
}

static double max_of_all(double value) { return reduce(shmem_double_max_to_all, value); }
static double sum_of_all(double value) { return reduce(shmem_double_sum_to_all, value); }

int main(int argc, char **argv) {
    shmem_init();
    me = shmem_my_pe(), ranks = shmem_n_pes();
    exposed = shmem_align(PAGE, sizeof *exposed);
    require(exposed != NULL, "the symmetric heap is too small");
    run_cases(argc, argv);
    shmem_finalize();
}
