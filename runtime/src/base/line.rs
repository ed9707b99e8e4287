//! Where in a program a call was made: a line of Rust, or a call from another language.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::fmt;
use std::panic::Location;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

thread_local! {
    /// The line of this thread's calls, or zero if they come from Rust.
    static FOREIGN: Cell<usize> = const { Cell::new(0) };
}

static NAMER: OnceLock<fn(u64) -> String> = OnceLock::new();

/// Ascribes this thread's calls from now on to `token`, which is below 2^63. Not collective.
#[inline(always)]
pub fn set_caller(token: u64) {
    FOREIGN.set((token as usize) << 1 | 1);
}

/// Sets, once for the process, how any thread turns a token into text. Not collective.
pub fn set_namer(namer: fn(u64) -> String) {
    NAMER.get_or_init(|| namer);
}

/// The address of a `&'static Location`, which is even, or a token above a set bit.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SourceLine(usize);

impl SourceLine {
    #[track_caller]
    #[inline(always)]
    pub fn caller() -> Self {
        Self::of(Location::caller())
    }

    #[inline(always)]
    pub fn of(caller: &'static Location<'static>) -> Self {
        match FOREIGN.get() {
            0 => Self(ptr::from_ref(caller).expose_provenance()),
            foreign => Self(foreign),
        }
    }
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 & 1 == 1 {
            return f
                .write_str(&NAMER.get().map_or("an unknown line".into(), |name| name(self.0 as u64 >> 1)));
        }
        // SAFETY: only `of` makes an even one, from a `'static` reference.
        unsafe { &*ptr::with_exposed_provenance::<Location<'_>>(self.0) }.fmt(f)
    }
}

/// A line that other threads may read. It orders nothing.
pub(crate) struct SharedSourceLine(AtomicUsize);

impl SharedSourceLine {
    #[inline(always)]
    pub fn set(&self, line: SourceLine) {
        self.0.store(line.0, Relaxed);
    }

    pub fn get(&self) -> SourceLine {
        SourceLine(self.0.load(Relaxed))
    }
}

impl Default for SharedSourceLine {
    fn default() -> Self {
        Self(SourceLine::caller().0.into())
    }
}
