//! The files that a C compiler needs to build a program.

macro_rules! built {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name))
    };
}

/// Differs between kits that differ.
pub const VERSION: &str = env!("PARWEAVE_KIT_VERSION");

/// Each file's path below the kit's directory, and its contents.
pub static FILES: [(&str, &[u8]); 6] = [
    ("include/shmem.h", built!("shmem.h")),
    ("include/pshmem.h", built!("pshmem.h")),
    ("include/shmemx.h", b"/* parweave has no extensions to OpenSHMEM. */\n#include \"shmem.h\"\n"),
    ("include/mpp/shmem.h", b"#include \"../shmem.h\"\n"),
    ("include/mpp/shmemx.h", b"#include \"../shmemx.h\"\n"),
    ("lib/libparweave-shmem.a", built!("libparweave-shmem.a")),
];

/// What the compiler is told when it links a program, after the program's own files and libraries.
pub const LINK_ARGUMENTS: [&str; 7] = [
    // Each copy uses its own variables and functions, and nothing is left to be missed at run time.
    "-shared",
    "-Wl,-Bsymbolic,-z,defs,--no-allow-shlib-undefined",
    // The usual entry point, which leads to the kit's launcher.
    "-Wl,-e,_start,-l:Scrt1.o,--wrap=__libc_start_main",
    "-Wl,--wrap=pthread_create,--wrap=pthread_exit,--wrap=clock_gettime,--wrap=_ZNSt8ios_base15sync_with_stdioEb",
    "-Wl,--wrap=MPI_Init,--wrap=MPI_Init_thread,--wrap=MPI_Finalize",
    "-Wl,-u,parweave_critical",
    "-lparweave-shmem",
];
