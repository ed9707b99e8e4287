//! How much memory is left. The system promises more than it has, and kills a process that touches too much.

use sysinfo::{CGroupLimits, Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// The bytes that this process can still use: what its host has left, within its cgroup's limit.
///
/// `None` if the system does not say. Not collective.
pub fn available_memory() -> Option<usize> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    // A cgroup's use counts its page cache, which gives way to us; only its resident memory does not.
    let in_cgroup =
        own_cgroup(&mut system).map_or(u64::MAX, |limit| limit.total_memory.saturating_sub(limit.rss));
    usize::try_from(system.available_memory().min(in_cgroup)).ok().filter(|&bytes| bytes > 0)
}

/// The limits that a container or a batch scheduler has put on this process.
fn own_cgroup(system: &mut System) -> Option<CGroupLimits> {
    let pid = Pid::from_u32(std::process::id());
    let nothing_more = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, nothing_more);
    system.process(pid)?.cgroup_limits()
}
