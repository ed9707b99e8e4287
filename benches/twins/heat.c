/* runtime/examples/heat.rs in C with MPI:  heat [SIDE [STEPS]] */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void relax(const double *restrict old, double *restrict new, long first, long last, long width) {
    for (long i = first; i <= last; i++)
        for (long at = i * width + 1; at < (i + 1) * width - 1; at++)
            new[at] = 0.2 * (old[at - width] + old[at + width] + old[at - 1] + old[at] + old[at + 1]);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    long side = argc > 1 ? atol(argv[1]) : 256, steps = argc > 2 ? atol(argv[2]) : 100;
    if (side < 1 || steps < 0) {
        fprintf(stderr, "usage: heat [SIDE [STEPS]]\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    int rank, size;
    MPI_Comm team;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank < side ? 0 : MPI_UNDEFINED, rank, &team);
    if (team == MPI_COMM_NULL) return MPI_Finalize();
    MPI_Comm_size(team, &size);
    long width = side + 2, rows = side / size + (rank < side % size);
    long first = rank * (side / size) + (rank < side % size ? rank : side % size);
    int up = rank > 0 ? rank - 1 : MPI_PROC_NULL, down = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;
    double angle = M_PI / (side + 1);
    double *old = malloc((rows + 2) * width * sizeof *old), *new = malloc((rows + 2) * width * sizeof *new);
    for (long at = 0; at < (rows + 2) * width; at++)
        old[at] = new[at] = sin(angle * (first + at / width)) * sin(angle * (at % width));

    MPI_Barrier(team);
    double started = MPI_Wtime();
    for (long step = 0; step < steps; step++) {
        MPI_Request requests[4];
        MPI_Irecv(old, width, MPI_DOUBLE, up, 0, team, &requests[0]);
        MPI_Irecv(old + (rows + 1) * width, width, MPI_DOUBLE, down, 0, team, &requests[1]);
        MPI_Isend(old + width, width, MPI_DOUBLE, up, 0, team, &requests[2]);
        MPI_Isend(old + rows * width, width, MPI_DOUBLE, down, 0, team, &requests[3]);
        relax(old, new, 2, rows - 1, width);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
        relax(old, new, 1, 1, width);
        relax(old, new, rows, rows, width);
        double *swap = old;
        old = new;
        new = swap;
    }
    double seconds = MPI_Wtime() - started;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, team);

    double fade = pow(0.2 + 0.8 * cos(angle), steps);
    for (long at = width; at < (rows + 1) * width; at++) {
        double wanted = fade * sin(angle * (first + at / width)) * sin(angle * (at % width));
        if (!(fabs(old[at] - wanted) < 1e-9)) {
            fprintf(stderr, "wrong temperatures\n");
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
    if (rank == 0) printf("%ld x %ld points faded to %.6f in %.6f s\n", side, side, fade, seconds);
    free(old);
    free(new);
    MPI_Comm_free(&team);
    return MPI_Finalize();
}
