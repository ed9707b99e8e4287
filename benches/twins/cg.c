/* runtime/examples/cg.rs in C with MPI:  cg [UNKNOWNS [REPEATS [--exact]]] */
#include <inttypes.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int exact, own, *counts, *starts, *columns;
static double *values, *whole;

static void fill_row(long i, long n, int *column, double *value) {
    long steps[] = {1 % n, n / 61, n / 3};
    column[0] = i;
    value[0] = 0.01;
    for (int k = 0; k < 6; k++) {
        column[k + 1] = (k % 2 ? i + n - steps[k / 2] : i + steps[k / 2]) % n;
        value[k + 1] = -1.0 / (1 + (i + column[k + 1]) % 7);
        value[0] -= value[k + 1];
    }
}

static void multiply(const double *x, double *y) {
    MPI_Allgatherv(x, own, MPI_DOUBLE, whole, counts, starts, MPI_DOUBLE, MPI_COMM_WORLD);
    for (long i = 0; i < own; i++) {
        double sum = 0;
        for (int k = 0; k < 7; k++) sum += values[7 * i + k] * whole[columns[7 * i + k]];
        y[i] = sum;
    }
}

static double dot(const double *x, const double *y) {
    double sum = 0, most = 0;
    if (!exact) {
        for (int i = 0; i < own; i++) sum += x[i] * y[i];
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        return sum;
    }
    /* Integers add up the same in any order, so each term is cut to 62 bits below the largest. */
    for (int i = 0; i < own; i++) most = fmax(most, fabs(x[i] * y[i]));
    MPI_Allreduce(MPI_IN_PLACE, &most, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    double scale = most > 0 ? ldexp(1, 61 - ilogb(most)) : 1;
    int64_t halves[2] = {0, 0};
    for (int i = 0; i < own; i++) {
        int64_t term = x[i] * y[i] * scale;
        halves[0] += term >> 31;
        halves[1] += term & 0x7fffffff;
    }
    MPI_Allreduce(MPI_IN_PLACE, halves, 2, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    return (ldexp(halves[0], 31) + halves[1]) / scale;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int n = argc > 1 ? atoi(argv[1]) : 10000, repeats = argc > 2 ? atoi(argv[2]) : 1, rank, size, steps = 0;
    exact = argc > 3;
    if (n < 0 || repeats < 1 || (exact && strcmp(argv[3], "--exact") != 0)) {
        fprintf(stderr, "usage: cg [UNKNOWNS [REPEATS [--exact]]]\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    counts = malloc(size * sizeof *counts);
    starts = malloc(size * sizeof *starts);
    for (int i = 0; i < size; i++) {
        counts[i] = n / size + (i < n % size);
        starts[i] = i ? starts[i - 1] + counts[i - 1] : 0;
    }
    own = counts[rank];
    size_t bytes = own * sizeof(double);
    columns = malloc(7L * own * sizeof *columns);
    values = malloc(7 * bytes);
    whole = malloc(n * sizeof *whole);
    double *b = malloc(bytes), *x = malloc(bytes), *r = malloc(bytes), *p = malloc(bytes), *q = malloc(bytes);
    for (long i = 0; i < own; i++) {
        fill_row(starts[rank] + i, n, columns + 7 * i, values + 7 * i);
        x[i] = r[i] = p[i] = q[i] = (starts[rank] + i) % 10;
    }
    multiply(x, b);

    MPI_Barrier(MPI_COMM_WORLD);
    double started = MPI_Wtime();
    for (int repeat = 0; repeat < repeats; repeat++) {
        memset(x, 0, bytes);
        memcpy(r, b, bytes);
        memcpy(p, b, bytes);
        double residue = dot(r, r);
        for (steps = 0; residue > 1e-16; steps++) {
            multiply(p, q);
            double alpha = residue / dot(p, q), before = residue;
            for (int i = 0; i < own; i++) x[i] += alpha * p[i];
            for (int i = 0; i < own; i++) r[i] -= alpha * q[i];
            residue = dot(r, r);
            for (int i = 0; i < own; i++) p[i] = r[i] + residue / before * p[i];
        }
    }
    double seconds = MPI_Wtime() - started;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);

    uint64_t bits = 0, word;
    for (int i = 0; i < own; i++) {
        if (!(fabs(x[i] - (starts[rank] + i) % 10) < 1e-5)) {
            fprintf(stderr, "wrong solution\n");
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
        memcpy(&word, &x[i], sizeof word);
        bits += word;
    }
    MPI_Allreduce(MPI_IN_PLACE, &bits, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("%d unknowns solved in %.6f s\n%d steps, checksum %016" PRIx64 "\n", n, seconds, steps, bits);
    return MPI_Finalize();
}
