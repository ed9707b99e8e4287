//! Where this command runs: in which allocation, and with which programs at hand.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use procfs::process::{MMapPath, Process};
use sysinfo::System;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn in_slurm_allocation() -> bool {
    variable("SLURM_JOB_ID").is_some()
}

/// Unlike a batch script or the shell of `salloc`, whose step numbers are too large for an `i32`, that
/// shell holds CPUs.
pub fn in_shell_of_srun() -> bool {
    variable("SLURM_PTY_PORT").is_some()
        && variable("SLURM_STEP_ID").is_some_and(|step| step.parse::<i32>().is_ok_and(|step| step >= 0))
        && variable("ENVIRONMENT").is_none_or(|kind| kind != "BATCH")
}

/// Whether a job on these hosts stays on this one. With none named, a resource manager may supply others.
pub fn is_local(hosts: &[String]) -> bool {
    if hosts.is_empty() {
        return !in_slurm_allocation()
            && ["PBS_JOBID", "LSB_JOBID", "PE_HOSTFILE"].into_iter().all(|name| variable(name).is_none());
    }
    let own = System::host_name().unwrap_or_default();
    hosts.iter().all(|host| [&own, "localhost", "127.0.0.1"].contains(&host.as_str()))
}

/// Whether Open MPI will find a program with which to reach other hosts.
pub fn has_remote_shell() -> bool {
    variable("OMPI_MCA_plm_rsh_agent").is_some()
        || ["ssh", "rsh"].iter().any(|name| find(name.as_ref()).is_some())
}

/// The file that a command's name stands for.
pub fn find(command: &OsStr) -> Option<PathBuf> {
    if command.as_bytes().contains(&b'/') {
        return Some(PathBuf::from(command)).filter(|path| path.is_file());
    }
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|directory| directory.join(command))
        .find(|path| path.is_file())
}

/// The launcher that was installed with the MPI that this command has loaded, unless that is the system's.
pub fn launcher_beside_mpi() -> Option<PathBuf> {
    let library = Process::myself().ok()?.maps().ok()?.into_iter().find_map(|map| match map.pathname {
        MMapPath::Path(path) if path.file_name()?.as_bytes().starts_with(b"libmpi") => Some(path),
        _ => None,
    })?;
    let prefix =
        library.ancestors().find(|path| path.ends_with("lib") || path.ends_with("lib64"))?.parent()?;
    (prefix != "/usr" && prefix != "/").then(|| prefix.join("bin/mpiexec"))
}
