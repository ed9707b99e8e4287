/* Times an MPI library's passive-target RMA on the work of one_sided.h, in one epoch of lock_all. */
#include <mpi.h>
#include <stddef.h>

#include "one_sided.h"

enum { SPINS_PER_PROBE = 256 };
static MPI_Win window;

/* Only a flush orders a put before a later operation. */
static void put_signal(const void *source, size_t bytes, int rank, long signal) {
    MPI_Put(source, bytes, MPI_BYTE, rank, offsetof(Exposed, inbox), bytes, MPI_BYTE, window);
    MPI_Win_flush(rank, window);
    MPI_Put(&signal, 1, MPI_LONG, rank, offsetof(Exposed, signals), 1, MPI_LONG, window);
    MPI_Win_flush(rank, window);
}

static void await_signal(long signal) {
    for (unsigned spins = 1; *(volatile long *)&exposed->signals < signal; spins++) {
        int found;
        MPI_Win_sync(window);
        /* Some libraries serve a put only while its target is in a call that communicates. */
        if (spins % SPINS_PER_PROBE == 0) MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    }
    MPI_Win_sync(window);
}

static void add_one(int rank, size_t index) {
    static const long one = 1;
    MPI_Aint at = offsetof(Exposed, table) + index * sizeof one;
    MPI_Accumulate(&one, 1, MPI_LONG, rank, at, 1, MPI_LONG, MPI_SUM, window);
}

static void meet(void) {
    MPI_Win_flush_all(window);
    MPI_Win_sync(window);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(window);
}

static double reduce(MPI_Op operation, double value) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, operation, MPI_COMM_WORLD);
    return value;
}

static double max_of_all(double value) { return reduce(MPI_MAX, value); }
static double sum_of_all(double value) { return reduce(MPI_SUM, value); }

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    /* The hints let the library use hardware atomics, and give each rank pages of its own. */
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "accumulate_ordering", "none");
    MPI_Info_set(hints, "accumulate_ops", "same_op");
    MPI_Info_set(hints, "alloc_shared_noncontig", "true");
    MPI_Win_allocate((sizeof *exposed / PAGE + 1) * PAGE, 1, hints, MPI_COMM_WORLD, &exposed, &window);
    MPI_Info_free(&hints);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    run_cases(argc, argv);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    MPI_Finalize();
}
