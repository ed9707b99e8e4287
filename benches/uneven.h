/* The yardstick's cases whose pieces may differ in length, step for step. Their elements have 32 bits.
 *
 * This has what both cases share, and collect over whichever library includes it.
 */
#pragma once
#include "peer.h"

enum { UNEVEN_MAX_BYTES = 1 << 20, STEPS_CHECKED = 4 };

/* What the including file provides: a collect of len elements from each rank, and the buffers. */
static void collect_into(uint32_t *result, size_t len, int step);
static uint32_t *outgoing; /* UNEVEN_MAX_BYTES for collect */
static uint32_t *incoming; /* 2 * ranks times as much */

static inline void store_elements(size_t len, int step) {
    for (size_t i = 0; i < len; i += LINE / 4) outgoing[i] = step;
}

static inline void load_elements(const uint32_t *result, size_t len) {
    uint32_t seen = 0;
    for (size_t i = 0; i < len; i += LINE / 4) seen ^= result[i];
    sink = seen;
}

/* Where the data of a checked piece starts counting. */
static inline uint32_t first_of(int from, int to, int step) {
    return ((step * ranks + from) * ranks + to + 1) * 0x9e3779b9u;
}

static inline void fill_piece(uint32_t *piece, size_t len, uint32_t first) {
    for (size_t i = 0; i < len; i++) piece[i] = first + i;
}

static inline void check_piece(const uint32_t *piece, size_t len, uint32_t first) {
    for (size_t i = 0; i < len; i++) require(piece[i] == (uint32_t)(first + i), "a piece arrived wrong");
}

/* OpenSHMEM may write a destination as soon as any rank calls. Taking turns with two spares it a barrier. */
static uint32_t *collect_in_turn(size_t len, int step) {
    uint32_t *result = incoming + step % 2 * len * ranks;
    collect_into(result, len, step);
    return result;
}

static void collect(size_t bytes, int step) {
    store_elements(bytes / 4, step);
    load_elements(collect_in_turn(bytes / 4, step), bytes / 4 * ranks);
}

static void check_collect(size_t bytes, int step) {
    size_t len = bytes / 4;
    fill_piece(outgoing, len, first_of(me, 0, step));
    const uint32_t *result = collect_in_turn(len, step);
    for (int from = 0; from < ranks; from++) check_piece(result + from * len, len, first_of(from, 0, step));
}

/* Calls prepare, if there is one, before each size and outside the timing. */
static void time_uneven(const char *name, void (*prepare)(size_t bytes), Step *step, Step *check) {
    for (size_t bytes = 4; bytes <= UNEVEN_MAX_BYTES && bytes <= size_cap(); bytes *= 8) {
        if (prepare) prepare(bytes);
        double ns = step_ns(ranks, step, bytes);
        for (int i = 0; i < STEPS_CHECKED; i++) check(bytes, i);
        print_row(name, bytes, ns);
    }
}
