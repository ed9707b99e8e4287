/* The PE's variables of `getopt`. The scanning is in `getopt.rs`. */
#include <getopt.h>

#include "internal.h"

REPLACEMENT char *optarg;
REPLACEMENT int optind = 1, opterr = 1, optopt = '?';

/* `getopt.rs` declares the same. */
struct scan {
    int argc;
    char *const *argv;
    const char *shorts;
    const struct option *longs;
    int *long_index;
    _Bool is_long_only, is_posix;
    int optind, opterr, optopt;
    char *optarg;
};

static int next(struct scan scan) {
    scan.optind = optind;
    scan.opterr = opterr;
    scan.optopt = optopt;
    int code = SERVE(next_option, TOKEN(0), &scan);
    optind = scan.optind;
    optopt = scan.optopt;
    optarg = scan.optarg;
    return code;
}

#define SCAN(...) next((struct scan){.argc = argc, .argv = argv, .shorts = shorts, __VA_ARGS__})
#define SHORT_PARAMETERS int argc, char *const *argv, const char *shorts

REPLACEMENT int getopt(SHORT_PARAMETERS) { return SCAN(); }
REPLACEMENT int __posix_getopt(SHORT_PARAMETERS) { return SCAN(.is_posix = 1); }
REPLACEMENT int getopt_long(SHORT_PARAMETERS, const struct option *longs, int *index) {
    return SCAN(.longs = longs, .long_index = index);
}
REPLACEMENT int getopt_long_only(SHORT_PARAMETERS, const struct option *longs, int *index) {
    return SCAN(.longs = longs, .long_index = index, .is_long_only = 1);
}
