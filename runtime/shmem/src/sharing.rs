//! Whether a program's PEs can share a process.

/// Libraries that keep no state for a program, or whose state the kit makes private.
const SHAREABLE_LIBRARIES: &[&str] = &[
    "ld-linux",
    "ld64.",
    "libc.",
    "libm.",
    "libmvec.",
    "libpthread.",
    "libdl.",
    "librt.",
    "libutil.",
    "libgcc_s.",
    "libatomic.",
    "libquadmath.",
    "libgomp.",
];

/// Functions that act on the whole process, or on state in the C library that has no private copy.
const PROCESS_WIDE: &[(&str, &str)] = &[
    ("the working directory", "chdir fchdir chroot nftw nftw64"),
    (
        "signal handlers",
        "signal sigaction sigset sigignore bsd_signal sysv_signal __sysv_signal sigwait sigwaitinfo sigtimedwait signalfd",
    ),
    ("locks on files", "lockf lockf64 fcntl fcntl64"),
    ("timers", "alarm ualarm setitimer"),
    ("the environment", "setenv putenv unsetenv clearenv"),
    ("the locale", "setlocale"),
    (
        "limits and identity",
        "umask setrlimit setrlimit64 prlimit prlimit64 setuid seteuid setgid setegid setsid setpgid",
    ),
    ("the count of resources used", "getrusage times"),
    (
        "the standard streams",
        "freopen freopen64 dup2 dup3 fcloseall wprintf vwprintf fwprintf vfwprintf putwchar fputws fputwc __wprintf_chk __fwprintf_chk",
    ),
    (
        "the process itself",
        "fork vfork daemon execl execle execlp execv execve execvp execvpe quick_exit brk sbrk",
    ),
    ("loaded libraries", "dlopen"),
    (
        "state in the C library",
        "hcreate argp_parse getpwnam getpwuid getpwent getgrnam getgrgid getgrent gethostbyname gethostbyaddr getservbyname ecvt fcvt signgam getdate tmpnam",
    ),
];

/// Functions through which a program starts threads, by the starts of their names.
const THREAD_STARTERS: &[&str] = &["pthread_create", "thrd_create", "GOMP_", "__kmpc_", "_ZNSt6thread"];

/// What a program takes from shared libraries.
pub(crate) struct Imports<'a> {
    pub libraries: Vec<&'a str>,
    pub symbols: Vec<&'a str>,
    /// Whether it reads the process's CPU time.
    pub uses_clock: bool,
}

impl Imports<'_> {
    fn foreign_library(&self) -> Option<&str> {
        let is_foreign = |library: &&str| !SHAREABLE_LIBRARIES.iter().any(|known| library.starts_with(known));
        self.libraries.iter().copied().find(is_foreign)
    }

    pub fn may_start_threads(&self) -> bool {
        self.symbols.iter().any(|symbol| THREAD_STARTERS.iter().any(|starter| symbol.starts_with(starter)))
    }

    /// Why each PE needs a process, if it does.
    pub fn reason_for_processes(&self) -> Option<String> {
        let call = PROCESS_WIDE.iter().find_map(|(state, functions)| {
            let function = functions.split(' ').find(|function| self.symbols.contains(function))?;
            Some(format!("uses {function}, and threads would share {state}"))
        });
        let library =
            || Some(format!("uses {}, and threads would share its variables", self.foreign_library()?));
        let clock = || {
            (self.uses_clock && self.may_start_threads())
                .then(|| "starts threads and uses clock, which cannot tell whose they are".to_owned())
        };
        call.or_else(library).or_else(clock)
    }
}
