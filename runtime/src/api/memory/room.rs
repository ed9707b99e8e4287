//! How much memory is left. The system promises more than it has, and kills a process that touches too much.

use procfs::ProcessCGroup;
use procfs::process::{MountInfo, Process};
use std::path::{Path, PathBuf};
use sysinfo::System;

/// The bytes that this process can still use: what its host has left, within its cgroups' limits.
///
/// `None` if the system does not say. Not collective.
pub fn available_memory() -> Option<usize> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let on_host = Some(system.available_memory()).filter(|&bytes| bytes > 0);
    let in_cgroups = || {
        let process = Process::myself().ok()?;
        left_in_cgroups(&process.cgroups().ok()?.0, &process.mountinfo().ok()?.0)
    };
    usize::try_from(on_host.into_iter().chain(in_cgroups()).min()?).ok()
}

/// What a container or a batch scheduler leaves to a process.
fn left_in_cgroups(cgroups: &[ProcessCGroup], mounts: &[MountInfo]) -> Option<u64> {
    directories(cgroups, mounts).iter().filter_map(|directory| left_in(directory)).min()
}

/// A process's memory cgroup, and those above it. Each limit covers all that is below, such as
/// the other tasks of a Slurm job, so it goes with its own cgroup's use.
fn directories(cgroups: &[ProcessCGroup], mounts: &[MountInfo]) -> Vec<PathBuf> {
    let mut directories = Vec::new();
    for cgroup in cgroups {
        let shows_it = |mount: &&MountInfo| match &*mount.fs_type {
            "cgroup" => {
                mount.super_options.contains_key("memory")
                    && cgroup.controllers.iter().any(|name| name == "memory")
            }
            other => other == "cgroup2" && cgroup.hierarchy == 0,
        };
        for mount in mounts.iter().filter(shows_it) {
            let below = Path::new(&cgroup.pathname).strip_prefix(&mount.root);
            directories.extend(
                below.iter().flat_map(|path| path.ancestors()).map(|path| mount.mount_point.join(path)),
            );
        }
    }
    directories
}

/// `None` if the cgroup has no limit.
fn left_in(cgroup: &Path) -> Option<u64> {
    let read = |name| std::fs::read_to_string(cgroup.join(name)).ok();
    // A cgroup's page cache gives way to us. Its anonymous and shared memory do not.
    let (limit, resident) = match read("memory.max") {
        Some(limit) => (limit, ["anon", "shmem"]),
        None => (read("memory.limit_in_bytes")?, ["total_rss", "total_shmem"]),
    };
    let limit: u64 = limit.trim().parse().ok()?;
    let counters = read("memory.stat").unwrap_or_default();
    let counters = counters.lines().filter_map(|line| line.split_once(' '));
    let used =
        counters.filter(|(name, _)| resident.contains(name)).flat_map(|(_, bytes)| bytes.parse::<u64>());
    Some(limit.saturating_sub(used.sum()))
}

#[cfg(test)]
mod tests {
    use procfs::{FromRead, ProcessCGroups};

    use super::*;

    #[test]
    fn each_limit_is_reduced_by_its_own_cgroups_use() {
        let v1 = (
            "4:memory",
            "cgroup none memory",
            "memory.limit_in_bytes",
            "9223372036854771712",
            "total_rss",
            "total_shmem",
        );
        let v2 = ("0:", "cgroup2 none rw", "memory.max", "max", "anon", "shmem");
        for (hierarchy, kind, limit_file, unlimited, anonymous, shared) in [v1, v2] {
            let top = tempfile::tempdir().unwrap();
            let set = |path: &str, limit: &str, used: u64| {
                let cgroup = top.path().join(path);
                std::fs::create_dir_all(&cgroup).unwrap();
                std::fs::write(cgroup.join(limit_file), format!("{limit}\n")).unwrap();
                let counters = format!("{anonymous} {used}\n{shared} 10\nfile 900\ntotal_cache 900\n");
                std::fs::write(cgroup.join("memory.stat"), counters).unwrap();
            };
            // As in a container, the mount starts below the root.
            let mount = format!("1 0 0:1 /slurm {} rw - {kind}", top.path().display());
            let mounts = [MountInfo::from_line(&mount).unwrap()];
            let cgroups =
                ProcessCGroups::from_read(format!("{hierarchy}:/slurm/job/step/task").as_bytes()).unwrap();
            let left = || left_in_cgroups(&cgroups.0, &mounts);

            set("job", "1000", 690);
            set("job/step/task", unlimited, 90);
            assert_eq!(left(), Some(300), "{kind}");
            set("job/step", "400", 190);
            assert_eq!(left(), Some(200), "{kind}");
            set("", "2000", 2000);
            assert_eq!(left(), Some(0), "{kind}");
        }
    }
}
