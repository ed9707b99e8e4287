/* Ways for a job to end, well and badly, chosen by the argument. */
#include <pthread.h>
#include <unistd.h>

#include "check.h"

static long word, lock;
static const long constant = 1;

static void farewell(void) { printf("farewell from %d\n", ME); }
__attribute__((destructor)) static void destructor(void) { printf("destructor of %d", ME); }

#ifdef THREADS
static void *leave(void *status) { exit((intptr_t)status); }
#endif

#define CASE(name) if (!strcmp(argv[1], name))

int main(int argc, char **argv) {
    long local = argc;
    shmem_team_t team;
    CASE("early") shmem_barrier_all();
    shmem_init();
    atexit(farewell);

    CASE("pe") shmem_long_p(&word, 1, PES);
    CASE("stack") shmem_long_put(&local, &word, 1, 0);
    CASE("long") shmem_getmem(&local, shmem_malloc(8), 1 << 30, 0);
    CASE("constant") shmem_long_atomic_add((long *)&constant, 1, 0);
    CASE("crooked") shmem_int_atomic_inc((int *)((char *)&word + 1), 0);
    CASE("free") shmem_free(&word);
    CASE("sizes") shmem_malloc(8 + ME);
    CASE("root") shmem_long_broadcast(WORLD, &word, &word, 1, -1);
    CASE("set") shmem_barrier(0, 1, PES, &word);
    CASE("comparison") shmem_long_wait_until(&word, 99, 0);
    CASE("unlock") shmem_clear_lock(&lock);
    CASE("stale") shmem_team_split_strided(WORLD, 0, 1, PES, NULL, 0, &team), shmem_team_destroy(team), shmem_team_sync(team);
    CASE("deadlock") shmem_long_wait_until(&word, SHMEM_CMP_EQ, 1);
    CASE("missing") if (ME == 0) shmem_barrier_all();
    CASE("global") {
        if (ME == 1) fputs("unflushed", fopen(argv[2], "w"));
        shmem_barrier_all();
        if (ME == 0) printf("last words"), shmem_global_exit(7);
        for (;;) pause();
    }
    CASE("abandon") {
        if (ME == 1) exit(5);
        shmem_barrier_all();
    }
    CASE("reading") {
        /* PE 0 waits for input that never comes. */
        int ends[2];
        if (ME == 0 && !pipe(ends)) getc(fdopen(ends[0], "r"));
        usleep(100000), exit(6);
    }
    CASE("unclosed") if (ME == 1) fputs("unflushed", fopen(argv[2], "w"));
    CASE("input") printf("%d read %d\n", ME, scanf("%ld", &local));
    CASE("unfinalized") return 0;

    shmem_finalize();
    CASE("status") if (ME == 1) exit(3);
#ifdef THREADS
    CASE("thread") if (ME == 1) {
        pthread_t thread;
        pthread_create(&thread, NULL, leave, (void *)4);
        for (;;) pause();
    }
#endif
    usleep(50000);
    printf("%d went on\n", ME);
    return 0;
}
