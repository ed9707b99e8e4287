/* What a careful user writes today: one MPI process a host, OpenMP threads inside it, and one
 * thread calling MPI between thread barriers. The work is that of mpi_peer.c, with threads as ranks.
 *
 *   OMP_NUM_THREADS=4 hybrid_peer [CASE...]      prints "case,bytes,ns" rows
 */
#include <mpi.h>
#include <omp.h>

#include "peer.h"

enum { MOST_THREADS = 256 };
static int process, processes, threads;
static double *sources[MOST_THREADS], slowest[MOST_THREADS];
/* Used in turn, so that a step need not wait for the readers of the one before. */
static double *shared[2];
static __thread int thread;
static __thread double *src, *dst;

static void thread_barrier(void) {
#pragma omp barrier
}

/* Runs CALL on the first thread, between the others' earlier and later work. */
#define ACROSS_PROCESSES(CALL)       \
    do {                             \
        thread_barrier();            \
        if (processes == 1) break;   \
        if (thread == 0) CALL;       \
        thread_barrier();            \
    } while (0)

static void meet(void) { ACROSS_PROCESSES(MPI_Barrier(MPI_COMM_WORLD)); }

static void barrier(size_t b, int step) { (void)b, (void)step; meet(); }

static void broadcast(size_t b, int step) {
    int root = step % ranks, is_root = root == process * threads + thread;
    double *value = shared[step % 2];
    if (is_root) store_lines(src, b, step), memcpy(value, src, b);
    ACROSS_PROCESSES(MPI_Bcast(value, b, MPI_BYTE, root / threads, MPI_COMM_WORLD));
    if (!is_root) memcpy(dst, value, b), load_lines(dst, b);
}

static void reduce_all(size_t b, int step) {
    size_t count = b / 8, first = count * thread / threads, end = count * (thread + 1) / threads;
    double *restrict sum = shared[0];
    store_lines(src, b, step);
    thread_barrier();
    memcpy(sum + first, sources[0] + first, (end - first) * 8);
    for (int other = 1; other < threads; other++)
        for (size_t i = first; i < end; i++) sum[i] += sources[other][i];
    ACROSS_PROCESSES(MPI_Allreduce(MPI_IN_PLACE, sum, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD));
    memcpy(dst, sum, b);
    load_lines(dst, b);
}

static double max_of_all(double value) {
    slowest[thread] = value;
    thread_barrier();
    if (thread == 0) {
        for (int other = 1; other < threads; other++) value = slowest[other] > value ? slowest[other] : value;
        MPI_Allreduce(&value, &slowest[0], 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    }
    thread_barrier();
    value = slowest[0];
    thread_barrier();
    return value;
}

static double *new_buffer(void) { return memset(aligned_alloc(PAGE, MAX_BYTES), 0, MAX_BYTES); }

static void report(const char *name, Step *step, size_t bytes) {
    double ns = step_ns(ranks, step, bytes);
    if (thread == 0) print_row(name, bytes, ns);
}

int main(int argc, char **argv) {
    int granted;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &granted);
    MPI_Comm_rank(MPI_COMM_WORLD, &process);
    MPI_Comm_size(MPI_COMM_WORLD, &processes);
    threads = omp_get_max_threads(), me = process, ranks = processes * threads;
    if (threads > MOST_THREADS) return fprintf(stderr, "hybrid_peer takes up to %d threads\n", MOST_THREADS), 2;
    shared[0] = new_buffer(), shared[1] = new_buffer();
#pragma omp parallel
    {
        thread = omp_get_thread_num();
        sources[thread] = src = new_buffer(), dst = new_buffer();
        if (wanted("barrier", argc, argv)) report("barrier", barrier, 0);
        for (size_t s = 0; s < sizeof SIZES / sizeof *SIZES && SIZES[s] <= size_cap(); s++) {
            if (wanted("broadcast", argc, argv)) report("broadcast", broadcast, SIZES[s]);
            if (wanted("reduce_all", argc, argv)) report("reduce_all", reduce_all, SIZES[s]);
        }
    }
    MPI_Finalize();
}
