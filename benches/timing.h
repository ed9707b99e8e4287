/* How every program here turns steps into a figure, as src/bench/harness/batches.rs does.
 *
 * A figure is the median over 9 batches of the slowest rank's mean time per step.
 * In a step every sender first stores to each 64-byte line of its source, and every
 * receiver then loads from each line of its result, as a real program does. Without
 * that, a library that reads its peer's buffer would be timed on its own cache.
 */
#pragma once
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BATCHES = 9, LINE = 64, PAGE = 4096 };

/* What the including file provides. Both are collective. */
static void meet(void);
static double max_of_all(double value);

static __thread volatile uint64_t sink;

static inline void store_lines(double *source, size_t bytes, int step) {
    for (size_t i = 0; i < bytes / 8; i += LINE / 8) source[i] = step;
}

static inline void load_lines(const double *result, size_t bytes) {
    uint64_t seen = 0, word;
    for (size_t i = 0; i < bytes / 8; i += LINE / 8) memcpy(&word, result + i, 8), seen ^= word;
    sink = seen;
}

static inline double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec * 1e-9;
}

static inline int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* Times so many steps of some work. It must give all ranks the same seconds, so that all go on alike. */
typedef double Batch(const void *work, int steps);

static inline double median_step_ns(int ranks, double least_seconds, Batch *batch, const void *work) {
    int steps = 2 * ranks;
    /* The first batch only warms up: it could be slow enough to end the doubling too soon. */
    batch(work, steps);
    while (batch(work, steps) < least_seconds) steps *= 2;
    double seconds[BATCHES];
    for (int i = 0; i < BATCHES; i++) seconds[i] = batch(work, steps);
    qsort(seconds, BATCHES, sizeof *seconds, ascending);
    return seconds[BATCHES / 2] / steps * 1e9;
}

typedef void Step(size_t bytes, int step);
typedef struct { Step *step; size_t bytes; } Cell;

static inline double cell_seconds(const void *work, int steps) {
    Cell cell = *(const Cell *)work;
    meet();
    double start = now();
    for (int i = 0; i < steps; i++) cell.step(cell.bytes, i);
    return max_of_all(now() - start);
}

/* The yardstick's figure for one case at one size. */
static inline double step_ns(int ranks, Step *step, size_t bytes) {
    return median_step_ns(ranks, 0.003, cell_seconds, &(Cell){step, bytes});
}
