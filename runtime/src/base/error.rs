//! Why a job could not start, or ended early.

use std::fmt;

/// Why a job could not start, or ended early.
///
/// `Debug` prints the same text as `Display`, so `fn main() -> Result<(), Error>` reads well.
#[derive(Clone, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// What the job must exit with, if the program has chosen.
    pub(crate) status: Option<u8>,
    /// Whether it may be only the effect of an error that an image is about to return.
    pub(crate) is_provisional: bool,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is malformed or past its limit.
    Setting,
    /// The job could not start: its nodes differ, or MPI or the system refused.
    Startup,
    /// Images made different collective calls, or one returned while others made one.
    Disagreement,
    /// A call had a bad argument, or came at a forbidden time.
    Misuse,
    /// An image returned an error to [`try_run`](crate::try_run).
    Program,
    /// An image panicked.
    Panic,
    /// Every image waits, and none can act.
    Deadlock,
    /// Nothing moved for as long as the stall timeout allows.
    Stall,
    /// Another node sent something malformed.
    Network,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), status: None, is_provisional: false }
    }

    /// The program's own call for the job to exit with `status`.
    pub(crate) fn abort(status: u8, message: String) -> Self {
        Self { status: Some(status), ..Self::new(ErrorKind::Program, message) }
    }

    /// The class of this error. Not collective.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Prints in one write, so that the lines of different nodes do not mix.
pub(crate) fn say(message: &dyn fmt::Display) {
    // A job must be able to end although nobody reads this.
    _ = std::io::Write::write_all(&mut std::io::stderr(), format!("parweave: {message}\n").as_bytes());
}
