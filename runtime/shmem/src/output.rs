//! Standard output and error, written a whole line at a time so that those of different PEs do not mix.

use crate::locked;
use crate::pe::{Pe, Phase};
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::sync::Mutex;

/// Output without line ends is let through in parts of this size.
const LONGEST_LINE: usize = 1 << 20;

/// A PE's rank, and a file descriptor.
type Stream = (usize, c_int);

static OUTPUT: Mutex<Output> = Mutex::new(Output { held: BTreeMap::new(), open_lines: BTreeMap::new() });

struct Output {
    /// What has come since a stream's last line end.
    held: BTreeMap<Stream, Vec<u8>>,
    /// By descriptor, the PE whose last write to it did not end a line.
    open_lines: BTreeMap<c_int, usize>,
}

impl Output {
    fn emit(&mut self, (rank, descriptor): Stream, text: &[u8]) -> io::Result<()> {
        let Some(&last) = text.last() else { return Ok(()) };
        // SAFETY: a standard descriptor, which is not closed here.
        let mut file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
        if self.open_lines.remove(&descriptor).is_some_and(|other| other != rank) {
            file.write_all(b"\n")?;
        }
        if last != b'\n' {
            self.open_lines.insert(descriptor, rank);
        }
        file.write_all(text)
    }
}

/// Writes the unfinished lines of the PEs whose ranks are `chosen`.
pub(crate) fn release(chosen: impl Fn(usize) -> bool) {
    let mut output = locked(&OUTPUT);
    for (stream, text) in Vec::from_iter(output.held.extract_if(.., |(rank, _), _| chosen(*rank))) {
        _ = output.emit(stream, &text);
    }
}

impl Pe {
    /// False if the system refused, and then `errno` says why.
    pub fn print(&self, descriptor: c_int, text: &[u8]) -> bool {
        let (mut output, stream) = (locked(&OUTPUT), (self.rank, descriptor));
        if self.is(Phase::Ended) {
            return true;
        }
        let held = output.held.entry(stream).or_default();
        let line_end = text.iter().rposition(|&byte| byte == b'\n').map(|at| held.len() + at + 1);
        held.extend_from_slice(text);
        let ready = line_end.unwrap_or(if held.len() < LONGEST_LINE { 0 } else { held.len() });
        let ready = Vec::from_iter(held.drain(..ready));
        output.emit(stream, &ready).is_ok()
    }

    pub unsafe fn write_lines(&self, descriptor: c_int, text: *const u8, len: usize) -> bool {
        // SAFETY: the C library passes its buffer.
        self.print(descriptor, unsafe { std::slice::from_raw_parts(text, len) })
    }
}
