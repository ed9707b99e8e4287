/* Times an OpenSHMEM library on the work of one_sided.h, and on uneven.h's collect if that is named. */
#include <shmem.h>

#include "one_sided.h"
#include "uneven.h"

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

/* Two, because a slower rank may still be using the last call's. */
static long collect_sync[2][SHMEM_COLLECT_SYNC_SIZE];

static void collect_into(uint32_t *result, size_t len, int step) {
    shmem_collect32(result, outgoing, len, 0, 0, ranks, collect_sync[step % 2]);
}

static void *symmetric_zeros(size_t bytes) {
    void *memory = shmem_align(PAGE, bytes);
    require(memory != NULL, "the symmetric heap is too small");
    return memset(memory, 0, bytes);
}

static void time_collect(void) {
    for (int i = 0; i < SHMEM_COLLECT_SYNC_SIZE; i++) collect_sync[0][i] = collect_sync[1][i] = SHMEM_SYNC_VALUE;
    outgoing = symmetric_zeros(UNEVEN_MAX_BYTES);
    incoming = symmetric_zeros((size_t)2 * ranks * UNEVEN_MAX_BYTES);
    time_uneven("collect", NULL, collect, check_collect);
}

int main(int argc, char **argv) {
    shmem_init();
    me = shmem_my_pe(), ranks = shmem_n_pes();
    exposed = symmetric_zeros(sizeof *exposed);
    run_cases(argc, argv);
    if (named("collect", argc, argv)) time_collect();
    shmem_finalize();
}
