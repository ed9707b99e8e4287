/* What the test programs share. */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "PE %d: %s:%d: %s\n", shmem_my_pe(), __FILE__, __LINE__, #condition); \
            shmem_global_exit(9); \
        } \
    } while (0)

#define ME shmem_my_pe()
#define PES shmem_n_pes()
#define NEXT ((ME + 1) % PES)
#define PREVIOUS ((ME + PES - 1) % PES)
#define WORLD SHMEM_TEAM_WORLD

/* A test counts these lines, so a PE that ends early does not pass. */
static inline int pass(void) {
    shmem_finalize();
    puts("ok");
    return 0;
}
