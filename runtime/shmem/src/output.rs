//! Standard output and error, written a whole line at a time so that those of different PEs do not mix.
//!
//! Open MPI 4's `mpirun` merges its processes' output in chunks that end anywhere. Under it, lines
//! travel to the first node, and only that one writes.

use crate::locked;
use parweave::{Image, Min, foreign};
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileTypeExt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Output without line ends is let through in parts of this size.
const LONGEST_LINE: usize = 1 << 20;

/// What one node tells another is a [`Stream`]'s text, or under this subject that the job is ending.
pub(crate) const FLUSH_ALL: u64 = u64::MAX;

/// A PE's rank, and a file descriptor.
type Stream = (usize, c_int);

pub(crate) static OUTPUT: Mutex<Output> =
    Mutex::new(Output { held: BTreeMap::new(), open_lines: BTreeMap::new() });
/// Whether the process is about to end, and can no longer count on the network.
pub(crate) static IS_CLOSING: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    /// Flushes every stream as `exit` does, without waiting for a thread that is blocked in one.
    fn fcloseall() -> c_int;
}

pub(crate) struct Output {
    /// What has come since a stream's last line end.
    pub held: BTreeMap<Stream, Vec<u8>>,
    /// By descriptor, the PE whose last write to it did not end a line.
    open_lines: BTreeMap<c_int, usize>,
}

fn standard_file(descriptor: c_int) -> ManuallyDrop<File> {
    // SAFETY: a standard descriptor, which is not closed here.
    ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) })
}

impl Output {
    /// Returns the whole lines that `text` completes.
    pub fn add(&mut self, stream: Stream, text: &[u8]) -> Vec<u8> {
        let held = self.held.entry(stream).or_default();
        let line_end = text.iter().rposition(|&byte| byte == b'\n').map(|at| held.len() + at + 1);
        held.extend_from_slice(text);
        held.drain(..line_end.unwrap_or(if held.len() < LONGEST_LINE { 0 } else { held.len() })).collect()
    }

    pub fn emit(&mut self, (rank, descriptor): Stream, text: &[u8]) -> io::Result<()> {
        let Some(&last) = text.last() else { return Ok(()) };
        let mut file = standard_file(descriptor);
        if self.open_lines.remove(&descriptor).is_some_and(|other| other != rank) {
            file.write_all(b"\n")?;
        }
        if last != b'\n' {
            self.open_lines.insert(descriptor, rank);
        }
        file.write_all(text)
    }
}

/// Writes all that the node's streams hold, unfinished lines too.
pub(crate) fn flush_all() {
    IS_CLOSING.store(true, Relaxed);
    // SAFETY: streams stay usable, though unbuffered.
    unsafe { fcloseall() };
    release_all();
}

/// Writes all unfinished lines.
pub(crate) fn release_all() {
    let mut output = locked(&OUTPUT);
    for (stream, text) in std::mem::take(&mut output.held) {
        _ = output.emit(stream, &text);
    }
}

/// Prints a message of parweave's, on a line of its own.
pub(crate) fn say(message: &str) {
    let nobody = (usize::MAX, libc::STDERR_FILENO);
    _ = locked(&OUTPUT).emit(nobody, format!("parweave: {message}\n").as_bytes());
}

/// Takes what another node has told this one.
pub(crate) fn read_from_node(subject: u64, text: &[u8]) {
    if subject == FLUSH_ALL {
        return flush_all();
    }
    let (mut output, stream) = (locked(&OUTPUT), ((subject / 2) as usize, (subject % 2) as c_int + 1));
    let lines = output.add(stream, text);
    _ = output.emit(stream, &lines);
}

/// Whether this PE's output, and its errors, go through the first node. Collective.
pub(crate) fn choose_detours(image: &Image) -> [bool; 2] {
    let is_set = |name| std::env::var_os(format!("OMPI_MCA_orte_{name}")).is_some();
    // Not if the user has asked to keep the processes' output apart, or has redirected it.
    let is_merged =
        is_set("hnp_uri") && !["tag_output", "output_filename", "xml_output"].into_iter().any(is_set);
    let is_pipe = standard_file(libc::STDERR_FILENO).metadata().is_ok_and(|file| file.file_type().is_fifo());
    let mut detours =
        [io::stdout().is_terminal(), is_pipe].map(|is_launchers| u8::from(is_merged && is_launchers));
    foreign::reduce_all(image.world(), None, &mut detours, Min);
    detours.map(|detours| detours != 0 && image.node() != 0)
}
