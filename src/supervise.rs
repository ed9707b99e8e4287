//! Runs a launcher as a child, for launchers whose exit status cannot be trusted after a signal.
#![allow(unsafe_code)]

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use signal_hook::consts::{SIGCHLD, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// Runs `command` to its end, passing Ctrl-C and SIGTERM on to it. Returns a shell's exit status,
/// which after either signal is never 0.
pub fn exit_status(command: &mut Command) -> io::Result<i32> {
    let mut signals = Signals::new([SIGCHLD, SIGINT, SIGTERM])?;
    // Whatever else kills this process ends the job too.
    // SAFETY: the hook makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?)) };
    let mut child = command.spawn()?;

    let mut interruption = None;
    loop {
        let ended = child.try_wait()?;
        let arrived = if ended.is_some() { signals.pending() } else { signals.wait() };
        for signal in arrived.filter(|&signal| signal != SIGCHLD) {
            interruption = Some(signal);
            if ended.is_none() {
                kill_process(
                    Pid::from_child(&child),
                    if signal == SIGINT { Signal::INT } else { Signal::TERM },
                )?;
            }
        }
        if let Some(status) = ended {
            return Ok(interruption
                .or(status.signal())
                .map(|signal| 128 + signal)
                .or(status.code())
                .unwrap_or(1));
        }
    }
}
