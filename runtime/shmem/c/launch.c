/* What happens when the program's file is executed: it has the `parweave` command host it. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* `parweave cc` fills these in after the link. */
#define BLANK(name, size, in) __attribute__((section(in), aligned(1), used)) const char name[size] = ""
BLANK(parweave_interpreter, 256, ".interp");
BLANK(parweave_version, 64, ".parweave.version");
BLANK(parweave_host, PATH_MAX, ".parweave.host");

/* Brings in the rest of the kit. */
extern void parweave_start();
__attribute__((used)) static void (*const start)() = parweave_start;

/* `sharing.rs` would take an imported `execv` for one of the program's. */
static void execute(const char *path, const char **words) { syscall(SYS_execve, path, words, environ); }

int __wrap___libc_start_main(void *main, int argc, char **argv) {
    char self[PATH_MAX] = "", path[PATH_MAX];
    const char *volatile host = parweave_host;
    const char *words[argc + 4];
    words[0] = "parweave";
    words[1] = "host";
    words[2] = readlink("/proc/self/exe", self, sizeof self - 1) > 0 ? self : argv[0];
    memcpy(words + 3, argv, (argc + 1) * sizeof *argv);
    execute(host, words);
    const char *why = strerror(errno);

    /* The command has moved, or this is another machine. */
    char **variable = environ;
    while (*variable && strncmp(*variable, "PATH=", 5)) variable++;
    for (const char *rest = *variable ? *variable + 5 : ""; *rest; rest += *rest == ':') {
        int len = strcspn(rest, ":");
        if (len && snprintf(path, sizeof path, "%.*s/parweave", len, rest) < PATH_MAX) execute(path, words);
        rest += len;
    }
    dprintf(STDERR_FILENO, "%s: cannot start %s (%s), and there is no parweave on the PATH\n", argv[0], host, why);
    return syscall(SYS_exit_group, 127);
}
