//! Reading and setting affinity masks, as sorted lists of CPUs.

use std::cell::RefCell;
use std::io;

use procfs::process::Process;
use rustix::io::Errno;
use rustix::process::Pid;
use rustix::thread::{CpuSet, gettid, sched_getaffinity, sched_setaffinity};

use crate::base::config::MAX_CPUS;

struct Pinned {
    before: Vec<usize>,
    after: Vec<usize>,
}

thread_local! {
    /// Our own pin is no restriction on a world that this thread starts later.
    static PINNED: RefCell<Option<Pinned>> = const { RefCell::new(None) };
}

/// The mask of a process's main thread, or of the calling thread.
pub(crate) fn mask_of(process: Option<Pid>) -> io::Result<Vec<usize>> {
    match sched_getaffinity(process) {
        Ok(set) => Ok((0..MAX_CPUS).filter(|&cpu| set.is_set(cpu)).collect()),
        // The kernel refuses a `CpuSet` if the host could have more CPUs than that holds, as some virtual ones could.
        Err(Errno::INVAL) => listed_mask(process.unwrap_or_else(gettid)).ok_or(Errno::INVAL.into()),
        Err(error) => Err(error.into()),
    }
}

/// A thread's mask from the kernel's lists, which have no limit.
fn listed_mask(thread: Pid) -> Option<Vec<usize>> {
    let allowed = Process::new(thread.as_raw_pid()).ok()?.status().ok()?.cpus_allowed_list?;
    // Unlike the system call, that list has the CPUs that are offline too.
    let online = std::fs::read_to_string("/sys/devices/system/cpu/online").ok()?;
    let run = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        first.parse().ok().zip(last.parse().ok())
    };
    let online: Vec<_> = online.trim().split(',').map(run).collect::<Option<_>>()?;
    let has =
        |runs: &[(u32, u32)], cpu| runs.iter().any(|&(first, last)| (first..=last).contains(&(cpu as u32)));
    Some((0..MAX_CPUS).filter(|&cpu| has(&allowed, cpu) && has(&online, cpu)).collect())
}

/// The calling thread's mask, leaving aside what [`pin`] did to it.
pub(super) fn own_mask() -> io::Result<Vec<usize>> {
    let now = mask_of(None)?;
    Ok(PINNED.with_borrow(|pinned| match pinned {
        Some(pinned) if pinned.after == now => pinned.before.clone(),
        _ => now,
    }))
}

/// Confines the calling thread to `cpus`.
pub(super) fn pin(cpus: &[usize]) -> io::Result<()> {
    let before = own_mask()?;
    if let &[id] = cpus {
        if !core_affinity::set_for_current(core_affinity::CoreId { id }) {
            return Err(io::Error::last_os_error());
        }
    } else {
        let mut set = CpuSet::new();
        cpus.iter().for_each(|&cpu| set.set(cpu));
        sched_setaffinity(None, &set)?;
    }
    PINNED.set(Some(Pinned { before, after: mask_of(None)? }));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::{gettid, listed_mask, mask_of, own_mask, pin};

    #[test]
    fn the_kernels_lists_agree_with_its_call() {
        let first = mask_of(None).unwrap();
        for cpus in [&first[..], &first[first.len() - 1..]] {
            pin(cpus).unwrap();
            assert_eq!(listed_mask(gettid()).unwrap(), cpus);
        }
    }

    #[test]
    fn a_pinned_thread_remembers_its_first_mask() {
        let first = own_mask().unwrap();
        for &cpu in &first {
            pin(&[cpu]).unwrap();
            assert_eq!(mask_of(None).unwrap(), [cpu]);
            assert_eq!(own_mask().unwrap(), first);
        }
        pin(&first).unwrap();
        assert_eq!(mask_of(None).unwrap(), first);
    }
}
