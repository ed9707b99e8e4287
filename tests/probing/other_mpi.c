/* Preloaded, this passes for an MPI that no build has seen, with a version text as long as MPICH allows. */
#include <stdio.h>
#include <stdlib.h>

int MPI_Get_library_version(char *text, int *len) {
    *len = sprintf(text, "%-8191s", "Open MPI v99.0.0");
    return 0;
}

int MPI_Init_thread(void *argc, void *argv, int required, int *provided) { abort(); }
