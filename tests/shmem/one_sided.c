/* The heap, puts, gets, atomics, signals, waits and locks. */
#include <stdint.h>
#include <unistd.h>

#include "check.h"

static void heap(void) {
    CHECK(!shmem_malloc(0) && !shmem_malloc(SIZE_MAX / 2) && !shmem_calloc(SIZE_MAX / 2, 4));
    int *dirty = shmem_malloc(400), *aligned = shmem_align(1 << 16, 10);
    CHECK((uintptr_t)aligned % (1 << 16) == 0 && shmem_addr_accessible(aligned, NEXT));
    memset(dirty, 1, 400);
    shmem_free(dirty);
    int *block = shmem_calloc(100, sizeof *block), local;
    CHECK(shmem_g(&block[99], NEXT) == 0 && !shmem_addr_accessible(&local, NEXT) && !shmem_pe_accessible(PES));
    shmem_p(&block[7], ME, NEXT);
    CHECK(!shmem_realloc(block, SIZE_MAX / 2));
    block = shmem_realloc(block, 20 << 20);
    CHECK(block[7] == PREVIOUS);
    shmem_put_nbi(block + (1 << 20), block, 1 << 20, NEXT);
    shmem_barrier_all();
    CHECK(shmem_g(&block[(1 << 20) + 7], NEXT) == PREVIOUS);
    CHECK(!shmem_realloc(block, 0));
    shfree(aligned);
}

#define TRANSFERS(type) \
    do { \
        static type target[12], one; \
        type mine[4] = {ME, 1, 2, 3}, back[8] = {0}; \
        shmem_p(&one, (type)(ME + 1), NEXT); \
        shmem_put(context, target, mine, 2, NEXT); \
        shmem_iput(target + 3, mine, 3, 2, 2, NEXT); \
        shmem_iput(target + 11, mine + 1, -1, 1, 3, NEXT); \
        shmem_barrier_all(); \
        CHECK(one == (type)(PREVIOUS + 1) && target[0] == (type)PREVIOUS && target[1] == 1 && target[2] == 0); \
        CHECK(target[3] == (type)PREVIOUS && target[6] == 2 && target[9] == 3 && target[11] == 1); \
        shmem_iget(context, back, target, 2, 3, 3, NEXT); \
        shmem_get_nbi(back + 5, target + 9, 3, NEXT); \
        shmem_quiet(); \
        CHECK(back[2] == (type)ME && back[3] == 0 && back[4] == 2 && back[5] == 3 && back[7] == 1); \
    } while (0)

static void transfers(shmem_ctx_t context) {
    TRANSFERS(char);
    TRANSFERS(short);
    TRANSFERS(float);
    TRANSFERS(uint64_t);
    TRANSFERS(long double);
    static const char constant[] = "constant";
    static char bytes[64];
    char text[9];
    shmem_getmem(text, constant, sizeof text, NEXT);
    shmem_iput32(bytes + 1, text, 2, 1, 2, NEXT);
    shmem_putmem(NULL, NULL, 0, NEXT);
    shmem_barrier_all();
    CHECK(!strcmp(bytes + 1, "cons") && !strcmp(bytes + 9, "tant"));
}

#define ATOMICS(type) \
    do { \
        static type sum, bits, neighbours[3]; \
        type fetched[2] = {7, 7}, *word = &neighbours[1]; \
        for (int i = 0; i < 100; i++) shmem_atomic_add(context, &sum, (type)2, 0), shmem_atomic_fetch_inc(&sum, 0); \
        shmem_atomic_or(&bits, (type)3 << 2 * ME, 0); \
        shmem_atomic_xor(&bits, (type)1 << 2 * ME, 0); \
        CHECK(shmem_atomic_swap(word, (type)-1, NEXT) == 0 && shmem_atomic_compare_swap(word, 0, 5, NEXT) == (type)-1); \
        shmem_atomic_compare_swap_nbi(fetched, word, (type)-1, 6, NEXT); \
        shmem_quiet(); \
        CHECK(fetched[0] == (type)-1 && fetched[1] == 7 && shmem_atomic_fetch_and(word, 3, NEXT) == 6); \
        shmem_barrier_all(); \
        CHECK(neighbours[0] == 0 && *word == 2 && neighbours[2] == 0); \
        CHECK(shmem_atomic_fetch(&sum, 0) == (type)(300 * PES) && shmem_g(&bits, 0) == (type)((1 << 2 * PES) / 3 * 2)); \
    } while (0)

static void atomics(shmem_ctx_t context) {
    ATOMICS(int32_t);
    ATOMICS(unsigned long long);
    static double real;
    static long old;
    shmem_atomic_set(&real, -1.5, NEXT);
    CHECK(shmem_double_swap(&real, 2.5, NEXT) == -1.5);
    CHECK(shmem_long_fadd(&old, 4, NEXT) == 0 && shmem_cswap(&old, 4L, 1L, NEXT) == 4 && shmem_long_finc(&old, NEXT) == 1);
}

static void waits(void) {
    static uint64_t signal;
    static int data[2000], flags[4];
    static short narrow;
    int mine[2000] = {[1999] = ME + 1}, skip[4] = {1, 0, 1, 0}, all[4] = {1, 1, 1, 1}, values[4] = {0, -1, 0, -3};
    size_t indices[4];
    CHECK(!shmem_test(&narrow, SHMEM_CMP_NE, 0) && shmem_test_any(flags, 4, NULL, SHMEM_CMP_LT, 0) == SIZE_MAX);
    CHECK(shmem_wait_until_any(flags, 4, all, SHMEM_CMP_EQ, 9) == SIZE_MAX && shmem_test_all(flags, 0, NULL, SHMEM_CMP_EQ, 9));
    shmem_sync_all();
    shmem_put_signal(data, mine, 2000, &signal, 5, SHMEM_SIGNAL_ADD, NEXT);
    CHECK(shmem_signal_wait_until(&signal, SHMEM_CMP_GT, 0) == 5 && data[1999] == PREVIOUS + 1);
    shmem_p(&narrow, -2, NEXT);
    shmem_atomic_set(&flags[1], -1, NEXT);
    shmem_atomic_set(&flags[3], -3, NEXT);
    shmem_wait_until(&narrow, SHMEM_CMP_LT, 0);
    shmem_wait_until_all_vector(flags, 4, skip, SHMEM_CMP_EQ, values);
    CHECK(shmem_wait_until_some(flags, 4, indices, NULL, SHMEM_CMP_LE, -1) == 2 && indices[0] + indices[1] == 4);
    int seen = 0;
    for (int i = 0; i < 50; i++) seen |= 1 << shmem_wait_until_any(flags, 4, NULL, SHMEM_CMP_LT, 0);
    CHECK(seen == 10);
}

static void locks(void) {
    static long lock, count;
    for (int i = 0; i < 50; i++) {
        if (i % 2 || shmem_test_lock(&lock)) shmem_set_lock(&lock);
        shmem_p(&count, shmem_g(&count, PES - 1) + 1, PES - 1);
        shmem_clear_lock(&lock);
    }
    shmem_barrier_all();
    CHECK(shmem_g(&count, PES - 1) == 50 * PES && lock == 0);
}

/* A plain store wakes nobody, and the waiter has had time to fall asleep. */
static void pointers(void) {
    static int flag;
    int neighbours = shmem_team_n_pes(SHMEM_TEAM_SHARED), own = shmem_team_my_pe(SHMEM_TEAM_SHARED);
    if (own == 0) usleep(60000);
    else shmem_wait_until(&flag, SHMEM_CMP_EQ, 1);
    for (int pe = 0; own == 0 && pe < PES; pe++) {
        int *pointer = shmem_ptr(&flag, pe);
        CHECK(!!pointer == (shmem_team_translate_pe(WORLD, pe, SHMEM_TEAM_SHARED) >= 0));
        if (pointer) usleep(10000), __atomic_store_n(pointer, 1, __ATOMIC_RELEASE), neighbours--;
    }
    CHECK(flag == 1 && (own != 0 || neighbours == 0));
}

int main(void) {
    shmem_ctx_t context;
    shmem_init();
    CHECK(!shmem_ctx_create(SHMEM_CTX_PRIVATE, &context));
    heap();
    transfers(context);
    atomics(context);
    waits();
    locks();
    pointers();
    shmem_ctx_destroy(context);
    return pass();
}
