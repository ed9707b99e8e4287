/* runtime/examples/sort.rs in C with MPI:  sort [TOTAL [REPEATS]] */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 32 };

static uint64_t hash(uint64_t x) {
    x = (x + 1) * 0x9e3779b97f4a7c15;
    return (x ^ x >> 32) * 0xd6e8feb86659fd93 >> 32;
}

static void radix_sort(uint32_t *keys, uint32_t *spare, long count) {
    for (int shift = 0; shift < 32; shift += 8) {
        long next[257] = {0};
        for (long i = 0; i < count; i++) next[(keys[i] >> shift & 255) + 1]++;
        for (int digit = 0; digit < 256; digit++) next[digit + 1] += next[digit];
        for (long i = 0; i < count; i++) spare[next[keys[i] >> shift & 255]++] = keys[i];
        uint32_t *swap = keys;
        keys = spare;
        spare = swap;
    }
}

static long count_below(const uint32_t *keys, long count, uint32_t end) {
    long low = 0;
    while (low < count) {
        long middle = (low + count) / 2;
        if (keys[middle] < end) low = middle + 1;
        else count = middle;
    }
    return low;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    long total = argc > 1 ? atol(argv[1]) : 1000000, repeats = argc > 2 ? atol(argv[2]) : 1, got = 0;
    if (total < 0 || repeats < 1) {
        fprintf(stderr, "usage: sort [TOTAL [REPEATS]]\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    long own = total / size + (rank < total % size), room = own + SAMPLES * size;
    long first = rank * (total / size) + (rank < total % size ? rank : total % size);
    uint32_t *input = malloc(4 * own), *keys = malloc(4 * own), *sorted = malloc(4 * room), *spare = malloc(4 * room);
    for (long i = 0; i < own; i++) input[i] = hash(first + i) >> hash(first + i) % 16;

    MPI_Barrier(MPI_COMM_WORLD);
    double started = MPI_Wtime();
    for (long repeat = 0; repeat < repeats; repeat++) {
        memcpy(keys, input, 4 * own);
        radix_sort(keys, spare, own);
        uint32_t samples[SAMPLES], splitters[SAMPLES * size];
        for (int i = 0; i < SAMPLES; i++) samples[i] = own ? keys[i * own / SAMPLES] : 0;
        MPI_Allgather(samples, SAMPLES, MPI_UINT32_T, splitters, SAMPLES, MPI_UINT32_T, MPI_COMM_WORLD);
        radix_sort(splitters, spare, SAMPLES * size);
        int sends[size], cuts[size + 1], receives[size], places[size];
        cuts[0] = 0;
        for (int to = 0; to < size; to++) {
            cuts[to + 1] = to + 1 < size ? count_below(keys, own, splitters[(to + 1) * SAMPLES]) : own;
            sends[to] = cuts[to + 1] - cuts[to];
        }
        MPI_Alltoall(sends, 1, MPI_INT, receives, 1, MPI_INT, MPI_COMM_WORLD);
        got = 0;
        for (int from = 0; from < size; from++) {
            places[from] = got;
            got += receives[from];
        }
        if (got > room) {
            room = got;
            sorted = realloc(sorted, 4 * room);
            spare = realloc(spare, 4 * room);
        }
        MPI_Alltoallv(keys, sends, cuts, MPI_UINT32_T, sorted, receives, places, MPI_UINT32_T, MPI_COMM_WORLD);
        radix_sort(sorted, spare, got);
    }
    double seconds = MPI_Wtime() - started;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);

    uint32_t last = got ? sorted[got - 1] : 0, before;
    MPI_Exscan(&last, &before, 1, MPI_UINT32_T, MPI_MAX, MPI_COMM_WORLD);
    int in_order = rank == 0 || got == 0 || before <= sorted[0];
    for (long i = 1; i < got; i++) in_order &= sorted[i - 1] <= sorted[i];
    uint64_t lost = 0;
    for (long i = 0; i < own; i++) lost += hash(input[i]);
    for (long i = 0; i < got; i++) lost -= hash(sorted[i]);
    MPI_Allreduce(MPI_IN_PLACE, &lost, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (!in_order || lost) {
        fprintf(stderr, in_order ? "keys were lost\n" : "keys are out of order\n");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Allreduce(MPI_IN_PLACE, &got, 1, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0) printf("%ld keys sorted, at most %ld to a rank, in %.6f s\n", total, got, seconds);
    return MPI_Finalize();
}
