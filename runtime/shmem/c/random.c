/* The PE's random generators: the C library's own, on private state. */
#include <pthread.h>
#include <stdlib.h>

#include "internal.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct random_data generator;
static char *table;

/* Takes the lock. The first state is that of a new process. */
static struct random_data *take(void) {
    static int32_t first[32];
    pthread_mutex_lock(&lock);
    if (!table) initstate_r(1, table = (char *)first, sizeof first, &generator);
    return &generator;
}

/* Returns the table before, or null if the change has `failed`. Gives the lock back. */
static char *change_table(int failed, char *next) {
    char *before = failed ? NULL : table;
    if (!failed) table = next;
    pthread_mutex_unlock(&lock);
    return before;
}

static int32_t draw(void) {
    int32_t value;
    random_r(take(), &value);
    pthread_mutex_unlock(&lock);
    return value;
}

static void sow(unsigned seed) {
    srandom_r(seed, take());
    pthread_mutex_unlock(&lock);
}

REPLACEMENT int rand(void) { return draw(); }
REPLACEMENT long random(void) { return draw(); }
REPLACEMENT void srand(unsigned seed) { sow(seed); }
REPLACEMENT void srandom(unsigned seed) { sow(seed); }
REPLACEMENT char *setstate(char *next) { return change_table(setstate_r(next, take()), next); }
REPLACEMENT char *initstate(unsigned seed, char *next, size_t len) {
    return change_table(initstate_r(seed, next, len, take()), next);
}

static struct drand48_data state48;

#define DRAW48(type, name, name_with_seed) \
    REPLACEMENT type name(void) { \
        type value; \
        name##_r(&state48, &value); \
        return value; \
    } \
    REPLACEMENT type name_with_seed(unsigned short seed[3]) { \
        type value; \
        name_with_seed##_r(seed, &state48, &value); \
        return value; \
    }
DRAW48(double, drand48, erand48)
DRAW48(long, lrand48, nrand48)
DRAW48(long, mrand48, jrand48)

REPLACEMENT void srand48(long seed) { srand48_r(seed, &state48); }
REPLACEMENT void lcong48(unsigned short parameters[7]) { lcong48_r(parameters, &state48); }
REPLACEMENT unsigned short *seed48(unsigned short seed[3]) {
    seed48_r(seed, &state48);
    return state48.__old_x;
}
