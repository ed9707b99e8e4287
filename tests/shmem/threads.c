/* Threads that a PE starts act for it, on different teams at once. The main thread ends before them. */
#include <pthread.h>
#include <unistd.h>

#include "check.h"

enum { THREADS = 3, ROUNDS = 20 };
static shmem_team_t teams[THREADS];
static long count, flag, sums[THREADS];
static int me;

static void *work(void *team) {
    long *sum = &sums[(shmem_team_t *)team - teams];
    for (int round = 0; round < ROUNDS; round++) {
        shmem_team_t child;
        shmem_team_split_strided(*(shmem_team_t *)team, 0, 1, PES, NULL, 0, &child);
        *sum = round;
        shmem_sum_reduce(child, sum, sum, 1);
        CHECK(*sum == round * PES && ME == me);
        shmem_team_destroy(child);
        shmem_atomic_fetch_inc(&count, NEXT);
    }
    return NULL;
}

/* While it sleeps every image waits, which is no deadlock. */
static void *late(void *unused) {
    usleep(150000);
    __atomic_store_n(&flag, 1, __ATOMIC_RELEASE);
    usleep(20000);
    puts("ok");
    return unused;
}

int main(void) {
    int level;
    pthread_t threads[THREADS];
    CHECK(!shmem_init_thread(SHMEM_THREAD_MULTIPLE, &level) && level == SHMEM_THREAD_MULTIPLE);
    me = ME;
    for (int i = 0; i < THREADS; i++) shmem_team_split_strided(WORLD, 0, 1, PES, NULL, 0, &teams[i]);
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, &teams[i]);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);

    /* Each PE has its own critical section, or none would get to the barrier. */
#pragma omp parallel num_threads(2)
#pragma omp critical
    {
        shmem_atomic_inc(&count, (me + 1) % PES);
        shmem_barrier_all();
        CHECK(ME == me);
    }
    CHECK(count == THREADS * ROUNDS + 2);

    pthread_create(&threads[0], NULL, late, NULL);
    shmem_wait_until(&flag, SHMEM_CMP_EQ, 1);
    shmem_finalize();
    pthread_exit(NULL);
}
