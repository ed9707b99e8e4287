/* Times an MPI library, under MPI_THREAD_MULTIPLE, on the work of `parweave bench multisend windows`.
 *
 *   threads_peer THREADS...      prints "windows,threads,bytes,ns" rows
 *
 * Rank 0 runs THREADS sending threads. In a step, each of them starts WINDOW sends under its own tag,
 * waits for all, and gets one answer. The threads are dealt in turn to the other ranks, whose main
 * threads receive one window of each of their senders in turn. A figure is the median over 9 batches
 * of the slowest rank's time, divided by the messages of all threads. Data is written and read as in
 * timing.h.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>

#include "timing.h"

enum { WINDOW = 64, MOST_THREADS = 1024, SENDER = 0 };
#define W MPI_COMM_WORLD
/* Several of the scheduler's time slices, since the threads may outnumber the cores. */
static const double LEAST_BATCH_SECONDS = 0.02;
static const size_t SIZES[] = {8, 64, 512};

/* This rank's end of one thread's windows. Answers go under the next tag. */
typedef struct {
    int peer, tag;
    size_t bytes;
    double *window;
} End;

static int me, ranks, end_count, steps;
static End ends[MOST_THREADS];
static pthread_barrier_t gate;

static _Noreturn void fail(const char *why) {
    fprintf(stderr, "threads_peer: %s\n", why);
    MPI_Abort(W, 2);
    exit(2);
}

static void send_window(const End *end, int step) {
    MPI_Request requests[WINDOW];
    size_t b = end->bytes;
    store_lines(end->window, b * WINDOW, step);
    for (int i = 0; i < WINDOW; i++)
        MPI_Isend((char *)end->window + i * b, b, MPI_BYTE, end->peer, end->tag, W, &requests[i]);
    MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
    MPI_Recv(NULL, 0, MPI_BYTE, end->peer, end->tag + 1, W, MPI_STATUS_IGNORE);
}

static void receive_window(const End *end) {
    MPI_Request requests[WINDOW];
    size_t b = end->bytes;
    for (int i = 0; i < WINDOW; i++)
        MPI_Irecv((char *)end->window + i * b, b, MPI_BYTE, end->peer, end->tag, W, &requests[i]);
    MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
    load_lines(end->window, b * WINDOW);
    MPI_Send(NULL, 0, MPI_BYTE, end->peer, end->tag + 1, W);
}

static void *sending_thread(void *end) {
    pthread_barrier_wait(&gate); /* ready */
    pthread_barrier_wait(&gate); /* go */
    for (int step = 0; step < steps; step++) send_window(end, step);
    return NULL;
}

static void meet(void) { MPI_Barrier(W); }

static double max_of_all(double value) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, W);
    return value;
}

/* The threads exist before the clock starts. */
static double batch_seconds(const void *work, int batch_steps) {
    (void)work, steps = batch_steps;
    pthread_t threads[MOST_THREADS];
    int sending = me == SENDER ? end_count : 0, receiving = end_count - sending;
    pthread_barrier_init(&gate, NULL, sending + 1);
    for (int i = 0; i < sending; i++)
        if (pthread_create(&threads[i], NULL, sending_thread, &ends[i])) fail("cannot start a thread");
    pthread_barrier_wait(&gate);
    meet();
    double start = now();
    pthread_barrier_wait(&gate);
    for (int step = 0; step < steps; step++)
        for (int i = 0; i < receiving; i++) receive_window(&ends[i]);
    for (int i = 0; i < sending; i++) pthread_join(threads[i], NULL);
    double seconds = max_of_all(now() - start);
    pthread_barrier_destroy(&gate);
    return seconds;
}

static double message_ns(int threads, size_t bytes) {
    size_t capacity = (bytes * WINDOW + PAGE - 1) / PAGE * PAGE;
    for (int thread = 0; thread < threads; thread++) {
        int receiver = 1 + thread % (ranks - 1);
        if (me != SENDER && me != receiver) continue;
        double *window = aligned_alloc(PAGE, capacity);
        if (!window) fail("cannot allocate a window");
        memset(window, 0, capacity);
        ends[end_count++] = (End){me == SENDER ? receiver : SENDER, 2 * thread, bytes, window};
    }
    double ns = median_step_ns(ranks, LEAST_BATCH_SECONDS, batch_seconds, NULL) / (threads * WINDOW);
    while (end_count) free(ends[--end_count].window);
    return ns;
}

int main(int argc, char **argv) {
    int granted;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &granted);
    MPI_Comm_rank(W, &me);
    MPI_Comm_size(W, &ranks);
    if (granted < MPI_THREAD_MULTIPLE) fail("this MPI lacks MPI_THREAD_MULTIPLE");
    if (ranks < 2) fail("needs at least two ranks");
    if (argc < 2) fail("usage: threads_peer THREADS...");
    for (int i = 1; i < argc; i++) {
        char *rest;
        long threads = strtol(argv[i], &rest, 10);
        if (*rest || threads < 1 || threads > MOST_THREADS) fail("a thread count is from 1 to 1024");
        for (size_t s = 0; s < sizeof SIZES / sizeof *SIZES; s++) {
            double ns = message_ns(threads, SIZES[s]);
            if (me == SENDER) printf("windows,%ld,%zu,%.1f\n", threads, SIZES[s], ns);
        }
    }
    MPI_Finalize();
}
