/* `pthread_exit` in `main` ends a process once its other threads have ended. So they are counted. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "internal.h"

extern int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
__attribute__((noreturn)) extern void __real_pthread_exit(void *);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static long running;

struct work {
    void *(*function)(void *);
    void *argument;
};

static void count(long change) {
    pthread_mutex_lock(&lock);
    running += change;
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&lock);
}

static void retire(void *work) {
    free(work);
    count(-1);
}

static void *run(void *work) {
    void *result;
    pthread_cleanup_push(retire, work);
    result = ((struct work *)work)->function(((struct work *)work)->argument);
    pthread_cleanup_pop(1);
    return result;
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *), void *argument) {
    struct work *work = malloc(sizeof *work);
    if (!work) return EAGAIN;
    *work = (struct work){function, argument};
    count(1);
    int error = __real_pthread_create(thread, attributes, run, work);
    if (error) retire(work);
    return error;
}

void __wrap_pthread_exit(void *result) {
    if (!pthread_equal(pthread_self(), parweave_main_thread)) __real_pthread_exit(result);
    pthread_mutex_lock(&lock);
    while (running) pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    exit(0);
}
