/* A library with a variable, which calls OpenSHMEM. With -DUSER, a program that uses it and profiles a call. */
#include <pshmem.h>

#include "check.h"

#ifdef USER
int remembered_pe(void);
static int barriers;

void shmem_barrier_all(void) {
    barriers++;
    pshmem_barrier_all();
}

int main(void) {
    shmem_init();
    CHECK(remembered_pe() == ME && barriers == 1);
    return pass();
}
#else
int remembered;

int remembered_pe(void) {
    remembered = ME;
    shmem_int_get(NULL, NULL, 0, NEXT);
    shmem_barrier_all();
    return remembered;
}
#endif
