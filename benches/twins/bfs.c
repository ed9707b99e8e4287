/* runtime/examples/bfs.rs in C with MPI, by one exchange for each level:  bfs [VERTICES [REPEATS]] */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNSEEN UINT32_MAX

static uint32_t endpoint(uint64_t seed, uint32_t vertices) {
    uint64_t x = (seed + 1) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93 >> 32;
    return (x * x >> 32) * vertices >> 32;
}

static int ascending(const void *a, const void *b) {
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

/* Lays pieces end to end, and returns their total. */
static int place(const int *counts, int *places, int size) {
    int total = 0;
    for (int i = 0; i < size; i++) {
        places[i] = total;
        total += counts[i];
    }
    return total;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int n = argc > 1 ? atoi(argv[1]) : 100000, repeats = argc > 2 ? atoi(argv[2]) : 1, rank, size;
    if (n < 1 || repeats < 1) {
        fprintf(stderr, "usage: bfs [VERTICES [REPEATS]]\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int sends[size], cuts[size], receives[size], places[size], own = n / size + (rank < n % size);
    long first = 2 * (8L * n * rank / size), end = 2 * (8L * n * (rank + 1) / size);
    memset(sends, 0, sizeof sends);
    for (long seed = first; seed < end; seed++) sends[endpoint(seed, n) % size]++;
    MPI_Alltoall(sends, 1, MPI_INT, receives, 1, MPI_INT, MPI_COMM_WORLD);
    long count = place(receives, places, size);
    uint64_t *outgoing = malloc(8L * place(sends, cuts, size)), *edges = malloc(8 * count);
    for (long seed = first; seed < end; seed++) {
        uint32_t u = endpoint(seed, n), v = endpoint(seed ^ 1, n);
        outgoing[cuts[u % size]++] = (uint64_t)(u / size) << 32 | v;
    }
    place(sends, cuts, size);
    MPI_Alltoallv(outgoing, sends, cuts, MPI_UINT64_T, edges, receives, places, MPI_UINT64_T, MPI_COMM_WORLD);
    qsort(edges, count, sizeof *edges, ascending);
    long *starts = calloc(own + 1, sizeof *starts);
    uint32_t *targets = malloc(4 * count), *out = malloc(4 * count), *in = malloc(4 * count);
    uint32_t *depths = malloc(4L * own), *frontier = malloc(4L * own), depth = 0;
    memset(sends, 0, sizeof sends);
    for (long i = 0; i < count; i++) {
        targets[i] = edges[i];
        starts[(edges[i] >> 32) + 1]++;
        sends[targets[i] % size]++;
    }
    for (int u = 0; u < own; u++) starts[u + 1] += starts[u];
    /* No level sends a rank more than all the edges that lead to it. */
    place(sends, cuts, size);

    MPI_Barrier(MPI_COMM_WORLD);
    double started = MPI_Wtime();
    for (int repeat = 0; repeat < repeats; repeat++) {
        memset(depths, 0xff, 4L * own);
        int found = 0, anywhere = 1;
        if (rank == 0) depths[0] = frontier[found++] = 0;
        for (depth = 1; anywhere; depth++) {
            memset(sends, 0, sizeof sends);
            for (int i = 0; i < found; i++)
                for (long k = starts[frontier[i]], last = starts[frontier[i] + 1]; k < last; k++) {
                    uint32_t to = targets[k] % size, index = targets[k] / size;
                    out[cuts[to] + sends[to]++] = index;
                }
            MPI_Alltoall(sends, 1, MPI_INT, receives, 1, MPI_INT, MPI_COMM_WORLD);
            int got = place(receives, places, size);
            MPI_Alltoallv(out, sends, cuts, MPI_UINT32_T, in, receives, places, MPI_UINT32_T, MPI_COMM_WORLD);
            found = 0;
            for (int i = 0; i < got; i++)
                if (depths[in[i]] == UNSEEN) {
                    depths[in[i]] = depth;
                    frontier[found++] = in[i];
                }
            MPI_Allreduce(&found, &anywhere, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        }
    }
    double seconds = MPI_Wtime() - started;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);

    for (int i = 0; i < size; i++) receives[i] = n / size + (i < n % size);
    uint32_t *all = malloc(4L * place(receives, places, size)), reached = 0;
    MPI_Allgatherv(depths, own, MPI_UINT32_T, all, receives, places, MPI_UINT32_T, MPI_COMM_WORLD);
    for (int u = 0; u < own; u++) {
        uint32_t wanted = rank + u == 0 ? 0 : UNSEEN;
        for (long k = starts[u]; k < starts[u + 1]; k++) {
            uint32_t other = all[places[targets[k] % size] + targets[k] / size];
            if (other < wanted) wanted = other + 1;
        }
        if (depths[u] != wanted) {
            fprintf(stderr, "wrong depths\n");
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
    for (int v = 0; v < n; v++) reached += all[v] != UNSEEN;
    if (rank == 0) printf("%u of %d vertices reached, to depth %u, in %.6f s\n", reached, n, depth - 2, seconds);
    return MPI_Finalize();
}
