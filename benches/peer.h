/* What the yardstick's peers share besides the timing: their arguments, sizes and failures. */
#pragma once
#include <stdio.h>

#include "timing.h"

enum { MAX_BYTES = 4 << 20 };
static const size_t SIZES[] = {8, 64, 512, 4 << 10, 32 << 10, 256 << 10, MAX_BYTES};
static int me, ranks;

static inline int named(const char *name, int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], name) == 0) return 1;
    return 0;
}

/* For a case that also runs when none is named. */
static inline int wanted(const char *name, int argc, char **argv) { return argc == 1 || named(name, argc, argv); }

static inline size_t size_cap(void) {
    return getenv("MAX_BYTES") ? strtoul(getenv("MAX_BYTES"), NULL, 10) : MAX_BYTES;
}

static inline void require(int holds, const char *complaint) {
    if (!holds) fprintf(stderr, "rank %d: %s\n", me, complaint), exit(1);
}

static inline void print_row(const char *name, size_t bytes, double ns) {
    if (me == 0) printf("%s,%zu,%.1f\n", name, bytes, ns);
}
