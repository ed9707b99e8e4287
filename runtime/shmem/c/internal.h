/* What the files of the kit share. Each PE has its own copy of every variable in them. */
#define PARWEAVE_NO_GENERICS
#include "shmem.h"

#include "services.h"

#define PRIVATE __attribute__((visibility("hidden")))
/* A function of the C library, in the PE's own version. The program may still define its own. */
#define REPLACEMENT __attribute__((weak))

PRIVATE extern void *parweave_pe;
PRIVATE extern int parweave_pes;
PRIVATE extern struct services parweave_services;
/* The first byte of this copy. */
PRIVATE extern const char __ehdr_start[];

/* Names a call for error messages: the function's index, and where it returns to. See `names.rs`. */
#define TOKEN(index) \
    ((uint64_t)(index) << 40 | (uint64_t)((const char *)__builtin_return_address(0) - __ehdr_start) % (1ull << 40))
#define EXIT_INDEX 1

#define SERVE(service, token, ...) parweave_services.service(parweave_pe, token, ##__VA_ARGS__)

/* Whether the PE has its process to itself. */
PRIVATE extern _Bool parweave_is_alone;
/* The thread that runs `main`. */
PRIVATE extern unsigned long parweave_main_thread;
