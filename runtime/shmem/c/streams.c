/* The PE's standard streams, and the functions that use them without naming them. */
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "internal.h"

FILE *stdin, *stdout, *stderr;
/* The PE's own standard output and error, until it closes them. */
static FILE *outputs[2];

extern int __vfprintf_chk(FILE *, int, const char *, va_list);

static ssize_t write_lines(void *descriptor, const char *text, size_t len) {
    return SERVE(write_lines, TOKEN(0), (intptr_t)descriptor, text, len) ? len : 0;
}

static int forget_output(void *descriptor) { return outputs[(intptr_t)descriptor - 1] = NULL, 0; }

static FILE *open_output(FILE *shared, int descriptor, int size, int mode) {
    cookie_io_functions_t functions = {.write = write_lines, .close = forget_output};
    FILE *own = parweave_is_alone ? NULL : fopencookie((void *)(intptr_t)descriptor, "w", functions);
    if (!own) {
        /* Whole lines at least, since a launcher merges the output of processes. MPICH has taken the
           stream's buffer away, and the C library makes no new one. */
        if (size > 1) setvbuf(shared, malloc(BUFSIZ), _IOLBF, BUFSIZ);
        return shared;
    }
    setvbuf(own, NULL, mode, 0);
    own->_fileno = descriptor;
    return outputs[descriptor - 1] = own;
}

PRIVATE void parweave_open_streams(FILE *const process[3], int rank, int size) {
    /* As under mpirun, the input is the first PE's. */
    stdin = rank == 0 || parweave_is_alone ? process[0] : fmemopen("", 0, "r");
    stdout = open_output(process[1], 1, size, _IOLBF);
    stderr = open_output(process[2], 2, size, _IONBF);
}

PRIVATE void parweave_flush_streams(void) {
    if (parweave_is_alone) fflush(NULL);
    for (int i = 0; i < 2; i++)
        if (outputs[i]) fflush(outputs[i]);
}

#define WITH_ARGUMENTS(call) \
    va_list arguments; \
    va_start(arguments, format); \
    int result = call; \
    va_end(arguments); \
    return result

REPLACEMENT int printf(const char *format, ...) { WITH_ARGUMENTS(vfprintf(stdout, format, arguments)); }
REPLACEMENT int vprintf(const char *format, va_list arguments) { return vfprintf(stdout, format, arguments); }
REPLACEMENT int __printf_chk(int flag, const char *format, ...) {
    WITH_ARGUMENTS(__vfprintf_chk(stdout, flag, format, arguments));
}
REPLACEMENT int __vprintf_chk(int flag, const char *format, va_list arguments) {
    return __vfprintf_chk(stdout, flag, format, arguments);
}
REPLACEMENT int puts(const char *text) { return fprintf(stdout, "%s\n", text); }
REPLACEMENT int putchar(int byte) { return putc(byte, stdout); }
REPLACEMENT int putchar_unlocked(int byte) { return putc_unlocked(byte, stdout); }
REPLACEMENT int getchar(void) { return getc(stdin); }
REPLACEMENT int getchar_unlocked(void) { return getc_unlocked(stdin); }

REPLACEMENT void perror(const char *text) {
    fprintf(stderr, "%s%s%s\n", text ? text : "", text && *text ? ": " : "", strerror(errno));
}

/* `stdio.h` gives these a name for each edition of C. */
#define SCANNERS(edition) \
    REPLACEMENT int edition##own_scanf(const char *, ...) __asm__(#edition "scanf"); \
    REPLACEMENT int edition##own_vscanf(const char *, va_list) __asm__(#edition "vscanf"); \
    int edition##own_scanf(const char *format, ...) { WITH_ARGUMENTS(vfscanf(stdin, format, arguments)); } \
    int edition##own_vscanf(const char *format, va_list arguments) { return vfscanf(stdin, format, arguments); }
SCANNERS()
SCANNERS(__isoc99_)
SCANNERS(__isoc23_)

/* How `std::wcout` writes. The PE's own streams take only bytes. */
REPLACEMENT wint_t putwc(wchar_t character, FILE *stream) {
    char bytes[MB_LEN_MAX];
    size_t len = wcrtomb(bytes, character, &(mbstate_t){0});
    if (fwide(stream, 0) > 0) {
        flockfile(stream);
        int status = fputws_unlocked((wchar_t[]){character, 0}, stream);
        funlockfile(stream);
        return status < 0 ? WEOF : (wint_t)character;
    }
    return len != (size_t)-1 && fwrite(bytes, 1, len, stream) == len ? (wint_t)character : WEOF;
}

/* `std::ios::sync_with_stdio`. Without that, C++ would write past the PE's streams. */
_Bool __wrap__ZNSt8ios_base15sync_with_stdioEb(_Bool synchronises) { return 1; }
