/* Depends on a working directory of its own. */
#include <unistd.h>

#include "check.h"

int main(void) {
    const char *places[] = {"/", "/usr", "/dev"};
    char here[16];
    shmem_init();
    CHECK(!chdir(places[ME % 3]));
    shmem_barrier_all();
    CHECK(getcwd(here, sizeof here) && !strcmp(here, places[ME % 3]));
    return pass();
}
