/* The yardstick's one-sided cases, step for step, over whichever library includes this file.
 *
 *   PEER [CASE...]      prints "case,bytes,ns" rows; no CASE means both
 *
 * Batches, and the touching of each line of data, are those of timing.h.
 */
#include "peer.h"

enum { PIECE_LEN = 1 << 20, UPDATES_PER_STEP = 4096 };

/* What each rank exposes to the others. */
typedef struct {
    double inbox[MAX_BYTES / 8];
    long table[PIECE_LEN];
    long signals;
} Exposed;

static Exposed *exposed;

/* What the including file provides. Its meet also completes all puts and adds. */
static void put_signal(const void *source, size_t bytes, int rank, long signal);
static void await_signal(long signal);
static void add_one(int rank, size_t index);
static double sum_of_all(double value);

static double *src;
static uint64_t random_state;
static long signals_sent, signals_seen, updates_made;

static void signal_ping_pong(size_t bytes, int step) {
    int peer = (me + ranks / 2) % ranks;
    if ((me < peer) == (step % 2 == 0)) {
        store_lines(src, bytes, step);
        put_signal(src, bytes, peer, ++signals_sent);
    } else {
        await_signal(++signals_seen);
        load_lines(exposed->inbox, bytes);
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
    meet();
}

static void time_signal_ping_pong(void) {
    require(ranks % 2 == 0, "signal_ping_pong needs an even number of ranks");
    src = memset(aligned_alloc(PAGE, MAX_BYTES), 0, MAX_BYTES);
    for (size_t s = 0; s < sizeof SIZES / sizeof *SIZES && SIZES[s] <= size_cap(); s++) {
        double ns = step_ns(ranks, signal_ping_pong, SIZES[s]);
        /* The last step's number differs from our own last by one, in every line. */
        double due = src[0] + (me < ranks / 2 ? 1 : -1);
        for (size_t i = 0; i < SIZES[s] / 8; i += 8) require(exposed->inbox[i] == due, "a put was lost");
        print_row("signal_ping_pong", SIZES[s], ns);
    }
}

static void time_random_updates(void) {
    random_state = (me + 1) * UINT64_C(0x9e3779b97f4a7c15);
    double ns = step_ns(ranks, random_updates, 8) / UPDATES_PER_STEP;
    long excess = -updates_made;
    for (size_t i = 0; i < PIECE_LEN; i++) excess += exposed->table[i];
    require(sum_of_all(excess) == 0, "the table's total is wrong");
    print_row("random_updates", 8, ns);
}

static void run_cases(int argc, char **argv) {
    memset(exposed, 0, sizeof *exposed);
    if (wanted("signal_ping_pong", argc, argv)) time_signal_ping_pong();
    if (wanted("random_updates", argc, argv)) time_random_updates();
    meet();
}
