//! `parweave cc`: the system's compiler, told how to build an OpenSHMEM program.

mod arguments;
pub mod host;
mod kit;

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};

use crate::launcher::CannotStart;
use arguments::{Arguments, Goal};

/// Set for the compiler, so that one which leads back here is caught.
const NESTED: &str = "PARWEAVE_IN_CC";

/// A compiler's usual name, and the variable that names another. Not `CC`, which often names this command.
#[derive(Clone, Copy)]
pub struct Driver(&'static str, &'static str);

/// For C. It also takes C++ files, by their endings.
pub const C: Driver = Driver("cc", "PARWEAVE_CC");
/// For C++.
pub const CXX: Driver = Driver("c++", "PARWEAVE_CXX");

/// Runs the compiler, and exits with its status if that fails.
pub fn compile(Driver(usual, variable): Driver, words: Vec<OsString>) -> anyhow::Result<()> {
    let compiler = std::env::var_os(variable).filter(|name| !name.is_empty()).unwrap_or(usual.into());
    ensure!(
        std::env::var_os(NESTED).is_none(),
        "{} is parweave itself; name a compiler in {variable}",
        compiler.display()
    );
    let (arguments, kit) = (Arguments::read(words)?, kit::unpack()?);
    let mut command = Command::new(&compiler);
    command.env(NESTED, "1");
    if arguments.goal == Goal::Answer {
        command.args(&arguments.words);
    } else {
        // First, since MPI's include directory may hold another `shmem.h`.
        command.arg("-I").arg(kit.join("include")).args(&arguments.words).arg("-fPIC");
    }
    let cannot_start = |source| CannotStart { program: compiler.clone(), source };
    if matches!(arguments.goal, Goal::Answer | Goal::Library) {
        return Err(cannot_start(command.exec()).into());
    }
    // A program's functions cannot be replaced from outside, so they may be inlined as in an executable.
    command.arg("-fno-semantic-interposition");
    if arguments.goal == Goal::Part {
        return Err(cannot_start(command.exec()).into());
    }

    command.arg("-L").arg(kit.join("lib")).args(parweave_shmem::kit::LINK_ARGUMENTS);
    if usual == CXX.0 || arguments.has_cxx {
        command.args(cxx_library(&compiler, usual == CXX.0));
    }
    let before = identity(&arguments.output);
    let status = command.status().map_err(cannot_start)?;
    if !status.success() {
        std::process::exit(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1));
    }
    // A linker may only have been asked its version, or have written to /dev/null.
    if identity(&arguments.output) == before { Ok(()) } else { finish(&arguments.output) }
}

/// Changes when the regular file at `path` does.
fn identity(path: &Path) -> Option<(u64, i64, i64)> {
    let file = path.metadata().ok().filter(|file| file.is_file())?;
    Some((file.ino(), file.ctime(), file.ctime_nsec()))
}

/// Each PE gets its own C++ library, and so its own `std::cout`, where that can be linked statically.
fn cxx_library(compiler: &OsStr, is_implied: bool) -> Vec<&'static str> {
    let answer = Command::new(compiler).env(NESTED, "1").arg("-print-file-name=libstdc++.a").output();
    let has_archive = answer.is_ok_and(|answer| answer.stdout.starts_with(b"/"));
    // Its unused parts call functions that would make the program need processes.
    const TRIM: &str = "-Wl,--exclude-libs,libstdc++.a,--gc-sections";
    match (has_archive, is_implied) {
        (true, true) => vec!["-static-libstdc++", TRIM],
        (true, false) => vec!["-l:libstdc++.a", "-lm", "-shared-libgcc", TRIM],
        (false, true) => vec![],
        (false, false) => vec!["-lstdc++", "-lm"],
    }
}

fn finish(program: &Path) -> anyhow::Result<()> {
    let finished = parweave_shmem::finish_link(program, &std::env::current_exe()?);
    // Otherwise make would take it for up to date.
    finished
        .inspect_err(|_| _ = std::fs::remove_file(program))
        .with_context(|| format!("cannot finish {}", program.display()))
}
