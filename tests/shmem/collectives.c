/* Teams and their collectives, and the same on active sets. */
#include <complex.h>

#include "check.h"

static long source[64], dest[128], sync_array[_SHMEM_REDUCE_SYNC_SIZE];

static void moves(shmem_team_t team) {
    int me = shmem_team_my_pe(team), size = shmem_team_n_pes(team);
    for (int i = 0; i < 64; i++) source[i] = 100 * me + i;
    static const long constant[] = {5, 6};
    CHECK(!shmem_long_broadcast(team, dest, constant, 2, 0) && dest[1] == 6);
    CHECK(!shmem_broadcast(team, dest, source, 3, size - 1) && dest[2] == 100 * (size - 1) + 2);
    shmem_fcollect(team, dest, source, 2);
    for (int pe = 0; pe < size; pe++) CHECK(dest[2 * pe + 1] == 100 * pe + 1);
    shmem_collect(team, dest, source, me);
    for (int pe = 1; pe < size; pe++) CHECK(dest[pe * (pe - 1) / 2] == 100 * pe);
    shmem_alltoall(team, dest, source, 2);
    for (int pe = 0; pe < size; pe++) CHECK(dest[2 * pe + 1] == 100 * pe + 2 * me + 1);
    dest[1] = -1;
    shmem_alltoalls(team, dest, source, 2, 3, 2);
    for (int pe = 0; pe < size; pe++) CHECK(dest[4 * pe + 2] == 100 * pe + 6 * me + 3 && dest[1] == -1);
    shmem_sum_reduce(team, source, source, 64);
    CHECK(source[63] == 50 * size * (size - 1) + 63 * size && !shmem_sync(team));
}

/* Compares a reduction of `term` with a loop over the PEs. */
#define REDUCTION(type, operator, term, fold) \
    do { \
        static type mine, result; \
        int pe = ME; \
        mine = (type)(term); \
        shmem_##operator##_reduce(WORLD, &result, &mine, 1); \
        pe = 0; \
        type a = (type)(term), b; \
        while (++pe < PES) b = (type)(term), a = (type)(fold); \
        CHECK(result == a); \
    } while (0)
#define ARITHMETIC(type, term) \
    REDUCTION(type, sum, term, a + b); \
    REDUCTION(type, prod, term, a * b)
#define ORDERED(type) \
    ARITHMETIC(type, 2 * pe - 3); \
    REDUCTION(type, max, 2 * pe - 3, a > b ? a : b); \
    REDUCTION(type, min, 2 * pe - 3, a < b ? a : b)

static void reductions(void) {
    ORDERED(signed char);
    ORDERED(unsigned char);
    ORDERED(short);
    ORDERED(unsigned);
    ORDERED(long);
    ORDERED(size_t);
    ORDERED(float);
    ORDERED(double);
    ORDERED(long double);
    ARITHMETIC(float complex, pe + I);
    ARITHMETIC(double complex, pe + I);
    REDUCTION(uint16_t, and, ~(0x101 << pe), a & b);
    REDUCTION(int32_t, or, 0x301 << pe, a | b);
    REDUCTION(unsigned long, xor, 0x301 << pe, a ^ b);
}

static void teams(void) {
    shmem_team_t team, row, column, found;
    shmem_team_config_t config = {3};
    shmem_ctx_t context;
    CHECK(shmem_team_split_strided(WORLD, 1, 1, PES, NULL, 0, &team) && team == SHMEM_TEAM_INVALID);
    CHECK(shmem_team_my_pe(team) == -1 && shmem_team_create_ctx(team, 0, &context) && context == SHMEM_CTX_INVALID);

    CHECK(!shmem_team_split_strided(WORLD, PES - 1, -2, (PES + 1) / 2, &config, SHMEM_TEAM_NUM_CONTEXTS, &team));
    CHECK((team != SHMEM_TEAM_INVALID) == ((PES - 1 - ME) % 2 == 0));
    if (team != SHMEM_TEAM_INVALID) {
        config.num_contexts = 0;
        CHECK(!shmem_team_get_config(team, SHMEM_TEAM_NUM_CONTEXTS, &config) && config.num_contexts == 3);
        CHECK(!shmem_team_create_ctx(team, 0, &context) && !shmem_ctx_get_team(context, &found) && found == team);
        static int name;
        name = ME;
        moves(team);
        CHECK(shmem_g(context, &name, 0) == PES - 1 && shmem_team_translate_pe(team, 0, WORLD) == PES - 1);
    }
    shmem_team_destroy(team);

    CHECK(!shmem_team_split_2d(WORLD, 3, NULL, 0, &row, NULL, 0, &column));
    CHECK(shmem_team_my_pe(row) == ME % 3 && shmem_team_my_pe(column) == ME / 3);
    moves(row);
    moves(column);
}

static void active_sets(void) {
    int start = ME % 2, size = (PES + 1 - start) / 2;
    static long work[_SHMEM_REDUCE_MIN_WRKDATA_SIZE];
    for (int round = 0; round < 2; round++) {
        source[0] = ME, dest[0] = -1;
        shmem_broadcast64(dest, source, 1, 0, start, 1, size, sync_array);
        CHECK(dest[0] == (ME == start ? -1 : start));
        shmem_collect64(dest, source, 1, start, 1, size, sync_array);
        CHECK(dest[ME / 2] == ME);
        shmem_long_max_to_all(dest, source, 1, start, 1, size, work, sync_array);
        CHECK(dest[0] == start + 2 * (size - 1));
        shmem_sync(start, 1, size, sync_array);
        shmem_barrier(0, 0, _num_pes(), sync_array);
    }
}

int main(void) {
    start_pes(0);
    moves(WORLD);
    moves(SHMEM_TEAM_SHARED);
    reductions();
    teams();
    active_sets();
    return pass();
}
