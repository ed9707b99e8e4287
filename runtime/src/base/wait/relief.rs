//! The helper thread, as those who need it see it.
//!
//! Each time it wakes, it costs the image whose core it takes some 20 µs. So it dozes while the images only
//! make blocking calls, and one that leaves work behind alerts it. An alert that is lost costs one doze.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::thread::{self, Thread};
use std::time::Duration;

const ALERTED: u8 = 0;
const CALM: u8 = 1;
const DOZING: u8 = 2;

#[derive(Default)]
pub(crate) struct Relief {
    pub thread: OnceLock<Thread>,
    state: AtomicU8,
}

impl Relief {
    pub fn wake(&self) {
        self.thread.get().inspect(|helper| helper.unpark());
    }

    /// Says that there may be work which no image will poll for.
    #[inline(always)]
    pub fn alert(&self) {
        if self.state.load(Relaxed) != ALERTED {
            self.raise();
        }
    }

    #[cold]
    fn raise(&self) {
        if self.state.swap(ALERTED, Relaxed) == DOZING {
            self.wake();
        }
    }

    /// Whether there has been an alert since the last call.
    pub fn take_alert(&self) -> bool {
        self.state.swap(CALM, Relaxed) == ALERTED
    }

    /// Sleeps for up to this `time`, unless there is an alert.
    pub fn doze(&self, time: Duration) {
        if self.state.compare_exchange(CALM, DOZING, Relaxed, Relaxed).is_ok() {
            thread::park_timeout(time);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alert_ends_a_doze_whether_it_comes_before_or_during_it() {
        let relief = Relief::default();
        relief.thread.get_or_init(thread::current);
        assert!(relief.take_alert() && !relief.take_alert());
        relief.alert();
        relief.doze(Duration::MAX);
        assert!(relief.take_alert());
        thread::scope(|threads| {
            threads.spawn(|| {
                while relief.state.load(Relaxed) != DOZING {
                    thread::yield_now();
                }
                relief.alert();
            });
            while !relief.take_alert() {
                relief.doze(Duration::MAX);
            }
        });
    }
}
