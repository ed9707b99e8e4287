/* Functions that keep a buffer or a position between calls, with one for each PE. */
#include <string.h>
#include <time.h>

#include "internal.h"

static struct tm calendar;

REPLACEMENT char *strtok(char *text, const char *separators) {
    static char *rest = "";
    return strtok_r(text, separators, &rest);
}

static struct tm *local(const time_t *time) {
    tzset();
    return localtime_r(time, &calendar);
}

static char *describe(const struct tm *time) {
    static char text[32];
    return time ? asctime_r(time, text) : NULL;
}

REPLACEMENT struct tm *gmtime(const time_t *time) { return gmtime_r(time, &calendar); }
REPLACEMENT struct tm *localtime(const time_t *time) { return local(time); }
REPLACEMENT char *asctime(const struct tm *time) { return describe(time); }
REPLACEMENT char *ctime(const time_t *time) { return describe(local(time)); }
