//! Reading and setting affinity masks, as sorted lists of CPUs.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::io;

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_setaffinity};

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
    // The kernel refuses a `CpuSet` if the host could have more CPUs than that holds, as some virtual ones could.
    let mut set = [0u64; 8192 / 64];
    // SAFETY: the buffer has the stated size.
    if unsafe { libc::sched_getaffinity(Pid::as_raw(process), size_of_val(&set), set.as_mut_ptr().cast()) }
        != 0
    {
        return Err(io::Error::last_os_error());
    }
    Ok((0..MAX_CPUS).filter(|cpu| set[cpu / 64] >> (cpu % 64) & 1 == 1).collect())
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
    use super::{mask_of, own_mask, pin};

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
