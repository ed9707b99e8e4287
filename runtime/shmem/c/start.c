/* The life of one PE, from its constructors to `exit`. */
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "internal.h"

typedef void (*Constructor)(int, char **, char **);
typedef void (*Destructor)(void);

/* `loader.rs` declares the same. */
struct start {
    void *pe;
    const struct services *services;
    int argc;
    char **argv;
    const Constructor *constructors[2];
    const Destructor *destructors[2];
    FILE *streams[3];
    int rank, size;
    _Bool is_alone;
};

extern int main(int, char **, char **);
extern int __cxa_atexit(void (*)(void *), void *, void *);
extern void __cxa_finalize(void *);
PRIVATE extern void *__dso_handle;
PRIVATE void parweave_open_streams(FILE *const process[3], int rank, int size);
PRIVATE void parweave_flush_streams(void);

void *parweave_pe;
int parweave_pes;
struct services parweave_services;
_Bool parweave_is_alone;
unsigned long parweave_main_thread;

static struct start start;
static jmp_buf ended;
static pid_t process, main_thread_id;
static int exit_status;

__attribute__((noreturn)) static void end(int status, uint64_t token) {
    /* A child of `fork` is no PE. */
    if (syscall(SYS_getpid) != process) syscall(SYS_exit_group, status);
    SERVE(end, token, status, pthread_equal(pthread_self(), parweave_main_thread));
    _longjmp(ended, 1);
}

REPLACEMENT void exit(int status) {
    exit_status = status;
    __cxa_finalize(&__dso_handle);
    while (start.destructors[1] != start.destructors[0]) (*--start.destructors[1])();
    /* Other files may be another PE's, and in use. They are flushed as the node ends. */
    parweave_flush_streams();
    end(status, TOKEN(EXIT_INDEX));
}

REPLACEMENT void _exit(int status) { end(status, TOKEN(EXIT_INDEX)); }
REPLACEMENT void _Exit(int status) { end(status, TOKEN(EXIT_INDEX)); }

struct handler {
    void (*function)(int, void *);
    void *argument;
};

static void run_handler(void *handler) {
    ((struct handler *)handler)->function(exit_status, ((struct handler *)handler)->argument);
}

REPLACEMENT int on_exit(void (*function)(int, void *), void *argument) {
    struct handler *handler = malloc(sizeof *handler);
    if (!handler) return -1;
    *handler = (struct handler){function, argument};
    return __cxa_atexit(run_handler, handler, &__dso_handle);
}

/* Programs seed generators and name files with it, so PEs must differ. `kill` takes a thread's id too. */
REPLACEMENT pid_t getpid(void) {
    pid_t real = syscall(SYS_getpid);
    return parweave_is_alone || real != process ? real : main_thread_id;
}

__attribute__((noinline)) static void run_main(void) {
    /* An exception that nothing catches must find the end of the stack here, not the host's frames. */
#if defined(__x86_64__)
    __asm__ volatile(".cfi_undefined rip");
#elif defined(__aarch64__)
    __asm__ volatile(".cfi_undefined x30");
#endif
    for (const Constructor *next = start.constructors[0]; next != start.constructors[1]; next++)
        (*next)(start.argc, start.argv, environ);
    exit(main(start.argc, start.argv, environ));
}

void parweave_start(const struct start *given) {
    start = *given;
    parweave_pe = start.pe;
    parweave_pes = start.size;
    parweave_services = *start.services;
    parweave_is_alone = start.is_alone;
    parweave_main_thread = pthread_self();
    process = syscall(SYS_getpid);
    main_thread_id = syscall(SYS_gettid);
    parweave_open_streams(start.streams, start.rank, start.size);
    if (!_setjmp(ended)) run_main();
}
