/* The mean time of an OpenSHMEM barrier, for running beside other work. The medians of the other
   benchmarks would hide the time slices that are lost. */
#include <shmem.h>
#include <stdio.h>
#include <time.h>

enum { BATCH = 64, SECONDS = 2 };

static double seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(void) {
    static long last_batch;
    shmem_init();
    shmem_barrier_all();
    double start = seconds();
    long batch = 0;
    do {
        batch++;
        if (shmem_my_pe() == 0 && seconds() - start > SECONDS)
            for (int pe = 0; pe < shmem_n_pes(); pe++) shmem_long_atomic_set(&last_batch, batch, pe);
        for (int i = 0; i < BATCH; i++) shmem_barrier_all();
    } while (!shmem_long_test(&last_batch, SHMEM_CMP_EQ, batch));
    if (shmem_my_pe() == 0) printf("a barrier: %.2f us\n", (seconds() - start) / (batch * BATCH) * 1e6);
    shmem_finalize();
    return 0;
}
