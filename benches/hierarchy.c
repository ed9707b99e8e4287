/* What two nodes of four bare threads pay for the work of mpi_peer.c, with each node on one core.
 *
 *   hierarchy [CASE...]      prints "case,bytes,ns" rows
 *
 * A step takes one MPI message each way, or one for each block, whichever is faster. A thread
 * yields only when a neighbour has work. Nothing is matched, compared or bounded.
 */
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "peer.h"

enum { THREADS = 4, RANKS = 2 * THREADS, WINDOW = 64, MOST_BYTES = 256 << 10, SLOTS = 8 };
enum { BUFFER_BYTES = RANKS * MOST_BYTES, ROOT = -1, ALL = -2, LEADING = -3, FOLLOWING = -4 };
#define W MPI_COMM_WORLD

typedef struct {
    const char *name;
    size_t max_bytes;
    int from, to;                   /* ROOT, ALL, or one node's threads, each of which has its own peer */
    int split_source, split_target; /* whether a buffer holds a block for each rank */
    int sums, floods;
} Case;

static const Case CASES[] = {
    {"barrier", 0, ALL, ALL},
    {"broadcast", MOST_BYTES, ROOT, ALL},
    {"scatter", MOST_BYTES, ROOT, ALL, .split_source = 1},
    {"gather", MOST_BYTES, ALL, ROOT, .split_target = 1},
    {"gather_all", MOST_BYTES, ALL, ALL, .split_target = 1},
    {"exchange", MOST_BYTES, ALL, ALL, .split_source = 1, .split_target = 1},
    {"reduce", MOST_BYTES, ALL, ROOT, .sums = 1},
    {"reduce_all", MOST_BYTES, ALL, ALL, .sums = 1},
    {"ping_pong", MOST_BYTES, LEADING, FOLLOWING},
    {"flood", 32 << 10, LEADING, FOLLOWING, .floods = 1},
};

/* The threads of one node that have a role in a step. */
typedef struct { int first, count; } Seats;

/* One step's blocks, for this node, for the other, and from the other. Senders may run SLOTS ahead. */
typedef struct {
    atomic_long turn;
    atomic_int posted, is_claimed, has_arrived, left;
    char *local, *outgoing, *incoming;
} Slot;

static Slot slots[SLOTS];
static char *sources[THREADS], *results[THREADS];
static double slowest;
static __thread int thread;
static __thread long steps_taken;

static Seats seats(int role, int node, int step) {
    if (role == ROOT) return (Seats){step % THREADS, step % RANKS / THREADS == node};
    return (Seats){0, role == ALL || (role == LEADING) == (node == step % 2) ? THREADS : 0};
}

static int has(Seats seats, int seat) { return seat >= seats.first && seat < seats.first + seats.count; }

static void add(double *restrict sum, const double *restrict terms, size_t bytes) {
    for (size_t i = 0; i < bytes / 8; i++) sum[i] += terms[i];
}

static void land(const Case *c, void *place, const void *block, size_t bytes, int is_first) {
    if (c->sums && !is_first) add(place, block, bytes);
    else memcpy(place, block, bytes);
}

#define YIELD_UNTIL(DONE) while (!(DONE)) sched_yield()

static Slot *enter(void) {
    Slot *slot = &slots[steps_taken % SLOTS];
    YIELD_UNTIL(slot->turn == steps_taken / SLOTS);
    return steps_taken++, slot;
}

static void leave(Slot *slot) {
    if (++slot->left < THREADS) return;
    slot->posted = slot->is_claimed = slot->has_arrived = slot->left = 0;
    slot->turn++;
}

/* Lets neighbours that are still in the previous step catch up. */
static void finish(int count, MPI_Request *requests) {
    const Slot *previous = &slots[(steps_taken + SLOTS - 2) % SLOTS];
    for (int done = 0; MPI_Testall(count, requests, &done, MPI_STATUSES_IGNORE), !done;)
        if (previous->left) sched_yield();
}

/* Senders copy their blocks into the slot, the last sends them, and the first receiver asks for the rest. */
static void staged(const Case *c, size_t b, int step) {
    Seats from = seats(c->from, me, step), to = seats(c->to, me, step);
    Seats far_from = seats(c->from, !me, step), far_to = seats(c->to, !me, step);
    size_t each = c->split_source ? THREADS * b : b;
    Slot *slot = enter();
    /* The next step's sender may overtake this one's. */
    int tag = THREADS + 1 + (slot - slots);
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    if (has(from, thread)) {
        static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;
        size_t place = c->sums ? 0 : (thread - from.first) * each, half = c->split_source ? each : 0;
        if (c->sums) pthread_mutex_lock(&adding);
        if (far_to.count || c->sums)
            land(c, slot->outgoing + place, sources[thread] + !me * half, each, !slot->posted);
        if (to.count && !c->sums) memcpy(slot->local + place, sources[thread] + me * half, each);
        int is_last = ++slot->posted == from.count;
        if (c->sums) pthread_mutex_unlock(&adding);
        if (is_last && far_to.count)
            MPI_Isend(slot->outgoing, c->sums ? b : from.count * each, MPI_BYTE, !me, tag, W, &requests[0]);
    }
    if (has(to, thread)) YIELD_UNTIL(slot->posted == from.count);
    int receives = has(to, thread) && !atomic_exchange(&slot->is_claimed, 1);
    if (receives && far_from.count)
        MPI_Irecv(slot->incoming, c->sums ? b : far_from.count * each, MPI_BYTE, !me, tag, W, &requests[1]);
    if (requests[0] != MPI_REQUEST_NULL || requests[1] != MPI_REQUEST_NULL) finish(2, requests);
    if (receives && c->sums) add((double *)slot->incoming, (double *)slot->outgoing, b);
    if (receives) slot->has_arrived = 1;
    if (has(to, thread)) YIELD_UNTIL(slot->has_arrived);
    for (int node = 0; node < 2 && has(to, thread); node++) {
        const char *blocks = (node == me ? slot->local : slot->incoming) + (c->split_source ? thread * b : 0);
        int count = (node == me ? from : far_from).count;
        if (c->from == LEADING && count) memcpy(results[thread], blocks + thread * b, b);
        else if (c->sums && node != me) memcpy(results[thread], blocks, b);
        else for (int i = 0; i < count && !c->sums; i++)
            memcpy(results[thread] + (c->split_target ? node * THREADS + i : 0) * b, blocks + i * each, b);
    }
    leave(slot);
}

static char *block_for(const Case *c, size_t b, int seat, int rank) {
    return sources[seat] + (c->split_source ? rank * b : 0);
}

static char *block_from(const Case *c, size_t b, int seat, int rank) {
    return results[seat] + (c->split_target ? rank * b : 0);
}

/* The last thread to arrive moves every block of the node, straight between the threads' buffers. */
static void direct(const Case *c, size_t b, int step) {
    Slot *slot = enter();
    if (++slot->posted == THREADS) {
        Seats from = seats(c->from, me, step), to = seats(c->to, me, step);
        Seats far_from = seats(c->from, !me, step), far_to = seats(c->to, !me, step);
        /* A block for all crosses once. */
        int landings = c->split_source ? THREADS : 1, count = 0;
        MPI_Request requests[2 * THREADS * THREADS];
        for (int s = far_from.first; s < far_from.first + far_from.count && to.count; s++)
            for (int r = to.first; r < to.first + landings; r++)
                MPI_Irecv(block_from(c, b, r, !me * THREADS + s), b, MPI_BYTE, !me, 0, W, &requests[count++]);
        for (int s = from.first; s < from.first + from.count && far_to.count; s++)
            for (int r = 0; r < landings; r++)
                MPI_Isend(block_for(c, b, s, !me * THREADS + r), b, MPI_BYTE, !me, 0, W, &requests[count++]);
        for (int s = from.first; s < from.first + from.count; s++)
            for (int r = to.first; r < to.first + to.count; r++)
                memcpy(block_from(c, b, r, me * THREADS + s), block_for(c, b, s, me * THREADS + r), b);
        finish(count, requests);
        for (int s = far_from.first; s < far_from.first + far_from.count; s++)
            for (int r = to.first + landings; r < to.first + to.count; r++)
                memcpy(block_from(c, b, r, !me * THREADS + s), block_from(c, b, 0, !me * THREADS + s), b);
        slot->has_arrived = 1;
    }
    YIELD_UNTIL(slot->has_arrived);
    leave(slot);
}

/* Each thread trades with its peer by itself, as a rank of MPI does. */
static void apart(const Case *c, size_t b, int step) {
    int count = c->floods && b ? WINDOW : 1, sends = seats(c->from, me, step).count, done;
    MPI_Request requests[WINDOW];
    for (int i = 0; i < count; i++)
        if (sends) MPI_Isend(sources[thread] + i * (b / count), b / count, MPI_BYTE, !me, 1 + thread, W, &requests[i]);
        else MPI_Irecv(results[thread] + i * (b / count), b / count, MPI_BYTE, !me, 1 + thread, W, &requests[i]);
    YIELD_UNTIL((MPI_Testall(count, requests, &done, MPI_STATUSES_IGNORE), done));
}

typedef void Method(const Case *c, size_t bytes, int step);
typedef struct { const Case *c; Method *method; size_t bytes; } Work;

static size_t source_bytes(const Work *w) { return w->bytes * (w->c->split_source ? RANKS : 1); }
static size_t result_bytes(const Work *w) { return w->bytes * (w->c->split_target ? RANKS : 1); }

/* Returns whether this thread has received. */
static int move(const Work *w, int step, int is_timed) {
    int turn = w->c->floods ? 0 : step, receives = has(seats(w->c->to, me, turn), thread);
    if (is_timed && has(seats(w->c->from, me, turn), thread))
        store_lines((double *)sources[thread], source_bytes(w), step);
    w->method(w->c, w->bytes, turn);
    if (receives) load_lines((double *)results[thread], result_bytes(w));
    if (w->c->floods) w->method(w->c, 0, 1);
    return receives;
}

static double word(int rank, size_t index, int step) { return (rank + 1) * 1e7 + index * 10.0 + step; }

static void check(const Work *w, int step) {
    const Case *c = w->c;
    size_t words = w->bytes / 8, rank = me * THREADS + thread;
    for (size_t i = 0; i < source_bytes(w) / 8; i++) ((double *)sources[thread])[i] = word(rank, i, step);
    for (size_t i = 0, count = move(w, step, 0) * result_bytes(w) / 8; i < count; i++) {
        int from = c->split_target ? i / words : c->from == ROOT ? step % RANKS : rank ^ THREADS;
        double due = c->sums ? 0 : word(from, i % words + (c->split_source ? rank * words : 0), step);
        for (int term = 0; term < RANKS && c->sums; term++) due += word(term, i, step);
        require(((double *)results[thread])[i] == due, "a word arrived wrong");
    }
}

static void meet(void) { staged(&CASES[0], 0, 0); }

static double max_of_all(double value) {
    static double values[THREADS];
    values[thread] = value;
    meet();
    if (thread == 0) {
        for (int i = 1; i < THREADS; i++) value = values[i] > value ? values[i] : value;
        MPI_Allreduce(&value, &slowest, 1, MPI_DOUBLE, MPI_MAX, W);
    }
    meet();
    return slowest;
}

static double batch_seconds(const void *work, int steps) {
    meet();
    double start = now();
    for (int step = 0; step < steps; step++) move(work, step, 1);
    return max_of_all(now() - start);
}

static double time_method(const Case *c, Method *method, size_t bytes) {
    int messages = c->floods ? WINDOW : 1;
    Work work = {c, method, bytes * messages};
    for (int step = 0; step < RANKS; step++) check(&work, step);
    return median_step_ns(RANKS, 0.003, batch_seconds, &work) / messages;
}

static int argument_count;
static char **arguments;

static char *new_buffer(size_t bytes) { return memset(aligned_alloc(PAGE, bytes), 0, bytes); }

static void *run(void *index) {
    thread = (intptr_t)index;
    sources[thread] = new_buffer(BUFFER_BYTES), results[thread] = new_buffer(BUFFER_BYTES);
    for (const Case *c = CASES; c < CASES + sizeof CASES / sizeof *CASES; c++) {
        for (const size_t *size = SIZES; wanted(c->name, argument_count, arguments); size++) {
            size_t bytes = c->max_bytes ? *size : 0;
            if (bytes > c->max_bytes || bytes > size_cap()) break;
            double ns = time_method(c, staged, bytes);
            double other = c->sums ? ns : time_method(c, c->from == LEADING ? apart : direct, bytes);
            if (thread == 0) print_row(c->name, bytes, other < ns ? other : ns);
            if (bytes == 0) break;
        }
    }
    return NULL;
}

int main(int argc, char **argv) {
    int granted;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &granted);
    MPI_Comm_rank(W, &me);
    MPI_Comm_size(W, &ranks);
    require(ranks == 2 && granted == MPI_THREAD_MULTIPLE, "it needs two ranks, and MPI_THREAD_MULTIPLE");
    argument_count = argc, arguments = argv;
    for (Slot *slot = slots; slot < slots + SLOTS; slot++) {
        size_t bytes = THREADS * BUFFER_BYTES;
        slot->local = new_buffer(bytes), slot->outgoing = new_buffer(bytes), slot->incoming = new_buffer(bytes);
    }
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, run, (void *)i);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    MPI_Finalize();
}
