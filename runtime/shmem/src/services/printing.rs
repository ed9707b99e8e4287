//! A PE's output, in whole lines.

use crate::locked;
use crate::output::{IS_CLOSING, OUTPUT};
use crate::pe::{Pe, Phase};
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

impl Pe {
    /// False if the system refused, and then `errno` says why.
    pub fn print(&self, descriptor: c_int, text: &[u8]) -> bool {
        let (mut output, stream) = (locked(&OUTPUT), (self.rank, descriptor));
        if self.is(Phase::Ended) {
            return true;
        }
        let (lines, which) = (output.add(stream, text), descriptor as usize - 1);
        if !self.detours[which] || IS_CLOSING.load(Relaxed) {
            return output.emit(stream, &lines).is_ok();
        }
        drop(output);
        if !lines.is_empty() {
            self.delegate.tell(0, (2 * self.rank + which) as u64, &lines);
            // These are often a process's last words.
            if descriptor == libc::STDERR_FILENO {
                self.delegate.quiet();
            }
        }
        true
    }

    pub unsafe fn write_lines(&self, descriptor: c_int, text: *const u8, len: usize) -> bool {
        // SAFETY: the C library passes its buffer.
        self.print(descriptor, unsafe { std::slice::from_raw_parts(text, len) })
    }

    /// Lets go of the PE's unfinished lines.
    pub fn finish_lines(&self) {
        for (which, descriptor) in [libc::STDOUT_FILENO, libc::STDERR_FILENO].into_iter().enumerate() {
            let (mut output, stream) = (locked(&OUTPUT), (self.rank, descriptor));
            let text = output.held.remove(&stream).unwrap_or_default();
            if self.detours[which] {
                drop(output);
                self.delegate.tell(0, (2 * self.rank + which) as u64, &text);
            } else {
                _ = output.emit(stream, &text);
            }
        }
    }
}
