/* Prints what the C library's stateful functions give. Built without parweave, it gives the answers to expect. */
#define _GNU_SOURCE
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef PLAIN
#define shmem_init()
#define shmem_barrier_all()
#else
#include <shmem.h>
#endif

/* Every PE makes the call before any looks at the result. */
#define IN_STEP(call) ({ __auto_type result = call; shmem_barrier_all(); result; })

static void scan(int argc, char **argv, int form, const char *shorts) {
    static int flag;
    static const struct option longs[] = {
        {"all", 0, &flag, 7}, {"alloc", 1, NULL, 'A'}, {"colour", 2, NULL, 'c'}, {"color", 2, NULL, 'c'},
        {"bytes", 1, NULL, 'b'}, {0},
    };
    for (int code = optind = flag = 0; code != -1;) {
        int index = -1;
        code = form == 0 ? getopt(argc, argv, shorts)
                         : (form == 1 ? getopt_long : getopt_long_only)(argc, argv, shorts, longs, &index);
        printf("%d,%d,%s,%d,%d,%d ", code, optind, optarg ? optarg : "-", code == '?' || code == ':' ? optopt : 0, index, flag);
    }
    for (int i = 1; i < argc; i++) printf("%s ", argv[i]);
    putchar('\n');
}

static void scan_random_lines(void) {
    static char *words[] = {"-a", "-ab", "-b", "-b1", "-c", "-cx", "-z", "-az", "--", "-", "x", "y", "--all", "--al", "--all=1",
                            "--alloc", "--allo=", "--col", "--colour=x", "--no", "-all", "-by", "-col", "-W", "-Wall", "-:"};
    static const char *shorts[] = {"ab:c::", "+ab:c::", "-ab:c::", ":ab:c::W;", "aW;"};
    for (int line = 0; line < 600; line++) {
        char *argv[8] = {"name"};
        int argc = 1 + rand() % 7;
        for (int i = 1; i < argc; i++) argv[i] = words[rand() % (sizeof words / sizeof *words)];
        scan(argc, argv, line % 3, shorts[line % 5]);
    }
}

int main(int argc, char **argv) {
    shmem_init();
    for (int code; (code = IN_STEP(getopt(argc, argv, "n:v"))) != -1;) printf("option %c %s\n", code, optarg ? optarg : "");
    for (char *word = IN_STEP(strtok(argv[optind], ",")); word; word = IN_STEP(strtok(NULL, ","))) puts(word);

    for (int seeded = 0; seeded < 2; seeded++) {
        printf("%d ", IN_STEP(rand()));
        printf("%ld ", IN_STEP(random()));
        printf("%a ", IN_STEP(drand48()));
        printf("%ld\n", IN_STEP(mrand48()));
        srand(5), srand48(5);
    }
    time_t moment = 86400 * 365;
    struct tm *calendar = IN_STEP(gmtime(&moment));
    calendar->tm_year++;
    printf("%s", IN_STEP(asctime(calendar)));
    calendar = IN_STEP(localtime(&moment));
    printf("%d\n", IN_STEP(++calendar->tm_year));
    scan_random_lines();

    /* Most of a main thread's stack. */
    volatile char deep[7 << 20];
    for (size_t at = 0; at < sizeof deep; at += 4096) deep[at] = 0;
    return deep[0];
}
