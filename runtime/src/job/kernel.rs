//! What the kernel knows of this process's threads, and of their CPUs.

use nix::sched::sched_getcpu;
use nix::time::ClockId;
use procfs::process::{Process, Syscall, Task};
use procfs::{CpuTime, CurrentSI, KernelStats};
use rustix::thread::Pid;
use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

/// What a thread is doing.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Doing {
    Running,
    /// It waits with no timeout for another thread: on a lock, a channel, a condition or a join.
    Locked,
    /// It waits for anything else, or the kernel does not say.
    Other,
}

/// All threads. `None` if they cannot be listed.
fn tasks() -> Option<impl Iterator<Item = Task>> {
    Some(Process::myself().ok()?.tasks().ok()?.flatten())
}

pub(super) fn threads() -> impl Iterator<Item = Pid> {
    tasks().into_iter().flatten().filter_map(|task| Pid::from_raw(task.tid))
}

/// What each thread that is `wanted` is doing. `None` if they cannot be listed.
pub(super) fn survey(wanted: impl Fn(Pid) -> bool) -> Option<Vec<(Pid, Doing)>> {
    let look = |task: Task| Some((Pid::from_raw(task.tid).filter(|&thread| wanted(thread))?, doing(&task)));
    Some(tasks()?.filter_map(look).collect())
}

fn doing(task: &Task) -> Doing {
    match task.syscall() {
        Ok(Syscall::Running) => Doing::Running,
        // The fourth argument is the timeout.
        Ok(Syscall::Blocked {
            syscall_number: libc::SYS_futex,
            argument_registers: [_, _, _, 0, ..],
            ..
        }) => Doing::Locked,
        _ => Doing::Other,
    }
}

/// The CPU time of one thread, or of the whole process. Zero for a thread that has ended.
pub(super) fn cpu_time(thread: Option<Pid>) -> Duration {
    /// The low bits of the id of a thread's clock, as `pthread_getcpuclockid` makes it.
    const THREAD_CLOCK: libc::clockid_t = 6;
    let clock =
        thread.map_or(libc::CLOCK_PROCESS_CPUTIME_ID, |thread| !thread.as_raw_pid() << 3 | THREAD_CLOCK);
    ClockId::from_raw(clock).now().map_or(Duration::ZERO, Duration::from)
}

/// How long these CPUs have run any thread, in all. Zero if the kernel does not say.
pub(super) fn busy_time(cpus: &BTreeSet<usize>) -> Duration {
    let times = KernelStats::current().map_or(Vec::new(), |stats| stats.cpu_time);
    let busy = |time: &CpuTime| time.user_duration() + time.nice_duration() + time.system_duration();
    cpus.iter().filter_map(|&cpu| times.get(cpu)).map(busy).sum()
}

/// The CPU that the calling thread is on, and its NUMA domain. A kernel without NUMA has only domain 0.
pub(super) fn own_cpu() -> io::Result<(usize, usize)> {
    let cpu = sched_getcpu()?;
    let entries = std::fs::read_dir(format!("/sys/devices/system/cpu/cpu{cpu}")).into_iter().flatten();
    let numa =
        entries.flatten().find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok());
    Ok((cpu, numa.unwrap_or(0)))
}
