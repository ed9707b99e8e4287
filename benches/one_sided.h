/* The yardstick's one-sided cases, step for step, over whichever library includes this file.
 *
 *   PEER [CASE...]      prints "case,bytes,ns" rows; no CASE means both
 *
 * Batches, and the touching of each line of data, are as in mpi_peer.c.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BATCHES = 9, PAGE = 4096, MAX_BYTES = 4 << 20, PIECE_LEN = 1 << 20, UPDATES_PER_STEP = 4096 };

/* What each rank exposes to the others. */
typedef struct {
    double inbox[MAX_BYTES / 8];
    long table[PIECE_LEN];
    long signals;
} Exposed;

static int me, ranks;
static Exposed *exposed;

/* What the including file provides. */
static void put_signal(const void *source, size_t bytes, int rank, long signal);
static void await_signal(long signal);
static void add_one(int rank, size_t index);
static void complete_and_meet(void);
static double max_of_all(double value);
static double sum_of_all(double value);

static double *src;
static volatile uint64_t sink;
static uint64_t random_state;
static long signals_sent, signals_seen, updates_made;

static void signal_ping_pong(size_t bytes, int step) {
    int peer = (me + ranks / 2) % ranks;
    if ((me < peer) == (step % 2 == 0)) {
        for (size_t i = 0; i < bytes / 8; i += 8) src[i] = step;
        put_signal(src, bytes, peer, ++signals_sent);
    } else {
        await_signal(++signals_seen);
        uint64_t seen = 0, word;
        for (size_t i = 0; i < bytes / 8; i += 8) memcpy(&word, exposed->inbox + i, 8), seen ^= word;
        sink = seen;
    }
}

static void random_updates(size_t bytes, int step) {
    (void)bytes, (void)step;
    for (int i = 0; i < UPDATES_PER_STEP; i++) {
        random_state ^= random_state << 13;
        random_state ^= random_state >> 7;
        random_state ^= random_state << 17;
        add_one((random_state >> 32) * ranks >> 32, random_state % PIECE_LEN);
    }
    updates_made += UPDATES_PER_STEP;
    complete_and_meet();
}

typedef void Step(size_t bytes, int step);

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec * 1e-9;
}

static double batch_seconds(Step *step, size_t bytes, int steps) {
    complete_and_meet();
    double start = now();
    for (int i = 0; i < steps; i++) step(bytes, i);
    return max_of_all(now() - start);
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median_ns(Step *step, size_t bytes) {
    int steps = 2 * ranks;
    batch_seconds(step, bytes, steps);
    while (batch_seconds(step, bytes, steps) < 0.003) steps *= 2;
    double seconds[BATCHES];
    for (int i = 0; i < BATCHES; i++) seconds[i] = batch_seconds(step, bytes, steps);
    qsort(seconds, BATCHES, sizeof *seconds, ascending);
    return seconds[BATCHES / 2] / steps * 1e9;
}

static int wanted(const char *name, int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], name) == 0) return 1;
    return argc == 1;
}

static void require(int holds, const char *complaint) {
    if (!holds) fprintf(stderr, "rank %d: %s\n", me, complaint), exit(1);
}

static void time_signal_ping_pong(void) {
    static const size_t sizes[] = {8, 64, 512, 4 << 10, 32 << 10, 256 << 10, MAX_BYTES};
    size_t cap = getenv("MAX_BYTES") ? strtoul(getenv("MAX_BYTES"), NULL, 10) : MAX_BYTES;
    require(ranks % 2 == 0, "signal_ping_pong needs an even number of ranks");
    src = memset(aligned_alloc(PAGE, MAX_BYTES), 0, MAX_BYTES);
    for (size_t s = 0; s < sizeof sizes / sizeof *sizes && sizes[s] <= cap; s++) {
        double ns = median_ns(signal_ping_pong, sizes[s]);
        /* The last step's number differs from our own last by one, in every line. */
        double due = src[0] + (me < ranks / 2 ? 1 : -1);
        for (size_t i = 0; i < sizes[s] / 8; i += 8) require(exposed->inbox[i] == due, "a put was lost");
        if (me == 0) printf("signal_ping_pong,%zu,%.1f\n", sizes[s], ns);
    }
}

static void time_random_updates(void) {
    random_state = (me + 1) * UINT64_C(0x9e3779b97f4a7c15);
    double ns = median_ns(random_updates, 8) / UPDATES_PER_STEP;
    long excess = -updates_made;
    for (size_t i = 0; i < PIECE_LEN; i++) excess += exposed->table[i];
    require(sum_of_all(excess) == 0, "the table's total is wrong");
    if (me == 0) printf("random_updates,8,%.1f\n", ns);
}

static void run_cases(int argc, char **argv) {
    memset(exposed, 0, sizeof *exposed);
    if (wanted("signal_ping_pong", argc, argv)) time_signal_ping_pong();
    if (wanted("random_updates", argc, argv)) time_random_updates();
    complete_and_meet();
}
