//! How a PE ends, and how the job does.

use crate::abi::TeamId;
use crate::output;
use crate::pe::{Pe, Phase};
use parweave::{Max, foreign};
use std::ffi::c_int;
use std::sync::Once;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::*};
use std::time::{Duration, Instant};

/// How long a PE that fails lets the others run. Often all are about to, and one is to say why.
const GRACE: Duration = Duration::from_secs(1);

/// The job's exit status, once every PE has ended.
pub(crate) static STATUS: AtomicI32 = AtomicI32::new(0);
/// This node's PEs that have failed before finalising.
static FAILED: AtomicUsize = AtomicUsize::new(0);

/// Flushes all output, says `message`, runs `last`, and ends the process. Other threads that try stop.
pub(crate) fn end_process(status: c_int, message: Option<String>, last: impl FnOnce()) -> ! {
    static ENDING: Once = Once::new();
    ENDING.call_once(|| {
        output::flush_all();
        if let Some(message) = message {
            output::say(&message);
        }
        last();
        // SAFETY: it ends the process. Exit handlers would run under the feet of the other PEs.
        unsafe { libc::_exit(status) }
    });
    unreachable!("the process has ended")
}

impl Pe {
    /// Ends a job that has not failed, once every node has flushed its files.
    fn end_job(&self, status: c_int, message: Option<String>) -> ! {
        self.delegate.other_nodes().for_each(|node| self.delegate.tell(node, output::FLUSH_ALL, &[0]));
        self.delegate.quiet();
        self.end_nodes(status, message)
    }

    /// Reports why a call has unwound. That happens only once the job has failed.
    #[cold]
    pub fn fail(&self) -> ! {
        self.stop_if_ended();
        self.end_nodes(1, Some(self.delegate.failure().to_string()))
    }

    fn end_nodes(&self, status: c_int, message: Option<String>) -> ! {
        end_process(status, message, || {
            self.delegate.publish_observations();
            self.delegate.abort_nodes(status);
        })
    }

    pub fn global_exit(&self, status: c_int) {
        self.end_job(status, None)
    }

    /// The PE's process would end now. Returns once all PEs have ended, and only on its main thread.
    pub fn end(&self, status: c_int, is_main_thread: bool) {
        self.stop_if_ended();
        self.finish_lines();
        let status = status & 0xff;
        if status != 0 && !self.is(Phase::Finalized) {
            self.abandon_job(status);
        }
        self.finalize();
        self.delegate.quiet();
        self.enter(Phase::Ended);

        // The status is that of the first PE that failed.
        let failure = if status == 0 { 0 } else { (self.size - self.rank) << 8 | status as usize };
        let mut verdict = [failure, usize::from(!is_main_thread)];
        self.on_team(TeamId::WORLD, |world| foreign::reduce_all(world, None, &mut verdict, Max));
        let status = (verdict[0] & 0xff) as c_int;
        // A main thread that is still in the program cannot be made to return.
        if verdict[1] != 0 {
            self.end_job(status, None);
        }
        STATUS.store(status, Relaxed);
    }

    /// Others may wait for this PE for ever, so the job ends, as it does under a launcher of processes.
    fn abandon_job(&self, status: c_int) -> ! {
        self.enter(Phase::Ended);
        FAILED.fetch_add(1, Relaxed);
        let start = Instant::now();
        while FAILED.load(Relaxed) < self.size && start.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(1));
        }
        let is_alone = FAILED.load(Relaxed) < self.size;
        let message =
            is_alone.then(|| format!("PE {} exited with status {status}, which ends the job", self.rank));
        self.end_job(status, message)
    }
}
