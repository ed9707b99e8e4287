//! Waiting for, and testing, words of the PE's own memory.

use crate::abi::*;
use crate::pe::Pe;
use crate::symmetric::Use;
use parweave::Compare;
use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU32, AtomicU64, Ordering::*};

/// Whether a PE of this node has a pointer to another's memory. A store through it wakes nobody.
static HAS_POINTERS: AtomicBool = AtomicBool::new(false);

/// Words that each have a value to be compared with.
struct Watched {
    words: *const u8,
    size: usize,
    is_signed: bool,
    status: *const c_int,
    compare: Compare,
    values: *const u8,
    /// Zero if there is one value for all.
    value_step: usize,
}

/// # Safety
/// `word` is aligned, and has `size` bytes.
#[inline(always)]
unsafe fn load(word: *const u8, size: usize, is_signed: bool) -> i128 {
    // SAFETY: passed on to the caller.
    let bits = unsafe {
        match size {
            2 => (*word.cast::<AtomicU16>()).load(Acquire).into(),
            4 => (*word.cast::<AtomicU32>()).load(Acquire).into(),
            _ => (*word.cast::<AtomicU64>()).load(Acquire),
        }
    };
    let spare = 64 - 8 * size;
    if is_signed { ((bits << spare) as i64 >> spare).into() } else { bits.into() }
}

impl Watched {
    /// # Safety
    /// The arrays have such an index.
    #[inline(always)]
    unsafe fn counts(&self, index: usize) -> bool {
        // SAFETY: passed on to the caller.
        self.status.is_null() || unsafe { self.status.add(index).read() } == 0
    }

    /// # Safety
    /// As for [`Self::counts`].
    #[inline(always)]
    unsafe fn holds(&self, index: usize) -> bool {
        // SAFETY: passed on to the caller.
        unsafe {
            let value = load(self.values.add(index * self.value_step), self.size, self.is_signed);
            self.compare.holds(load(self.words.add(index * self.size), self.size, self.is_signed), value)
        }
    }
}

/// Where a search starts. Every word gets its turn, however searches of different arrays interleave.
fn scattered_start(count: usize) -> usize {
    thread_local!(static STATE: Cell<u64> = const { Cell::new(0) });
    STATE.set(STATE.get().wrapping_add(0x9e37_79b9_7f4a_7c15));
    ((u128::from(STATE.get()) * count as u128) >> 64) as usize
}

impl Pe {
    pub fn expect_plain_stores(&self) {
        if !HAS_POINTERS.load(Relaxed) && !HAS_POINTERS.swap(true, SeqCst) {
            self.delegate.wake_node();
        }
    }

    /// Repeats `look` until it finds something.
    #[inline(never)]
    fn wait<T>(&self, mut look: impl FnMut() -> Option<T>) -> T {
        let may_be_unwoken = || self.has_threads() || HAS_POINTERS.load(Relaxed);
        let found = self.delegate.wait(|| look().map(Some).or_else(|| may_be_unwoken().then_some(None)));
        found.unwrap_or_else(|| self.delegate.watch(&mut look))
    }

    #[inline(always)]
    fn comparison(&self, comparison: c_int) -> Compare {
        match comparison {
            SHMEM_CMP_EQ => Compare::Equal,
            SHMEM_CMP_NE => Compare::NotEqual,
            SHMEM_CMP_GT => Compare::Above,
            SHMEM_CMP_GE => Compare::AtLeast,
            SHMEM_CMP_LT => Compare::Below,
            SHMEM_CMP_LE => Compare::AtMost,
            _ => self.refuse(format_args!("{comparison} is not one of the SHMEM_CMP_ constants")),
        }
    }

    /// Returns whether all words hold, the index of any, or how many do.
    #[expect(clippy::too_many_arguments, reason = "the specification's")]
    #[inline(always)]
    pub unsafe fn watch(
        &self,
        patience: Patience,
        quorum: Quorum,
        number: Number,
        size: usize,
        words: *const u8,
        count: usize,
        indices: *mut usize,
        status: *const c_int,
        comparison: c_int,
        values: *const u8,
        value_step: usize,
    ) -> usize {
        let compare = self.comparison(comparison);
        if count != 0 {
            self.words(Use::Reads("variable"), words, count, size);
            self.check_given("array of values", values);
            if quorum == Quorum::Some {
                self.check_given("array of indices", indices);
            }
        }
        let watched =
            Watched { words, size, is_signed: number == Number::Signed, status, compare, values, value_step };
        // SAFETY: the words have been checked, the program answers for the other arrays, and indices are below `count`.
        let (counts, holds) =
            unsafe { (|&index: &usize| watched.counts(index), |&index: &usize| watched.holds(index)) };
        let none = if quorum == Quorum::Any { usize::MAX } else { 0 };
        if quorum != Quorum::All && !(0..count).any(|index| counts(&index)) {
            return none;
        }
        let mut next = if quorum == Quorum::Any { scattered_start(count) } else { 0 };
        let mut look = || match quorum {
            Quorum::All => {
                next = (next..count).filter(counts).find(|index| !holds(index)).unwrap_or(count);
                (next == count).then_some(1)
            }
            Quorum::Any => (next..count).chain(0..next).filter(counts).find(holds),
            Quorum::Some => {
                let found = (0..count).filter(counts).filter(holds).enumerate();
                // SAFETY: the program gives room for `count` indices.
                let found = found.inspect(|&(nth, index)| unsafe { indices.add(nth).write(index) });
                Some(found.count()).filter(|&found| found != 0)
            }
        };
        match patience {
            Patience::Wait => self.wait(look),
            Patience::Test => look().unwrap_or_else(|| {
                self.delegate.idle();
                none
            }),
        }
    }

    /// As [`Self::watch`] for one word, whose `value` C has converted to 64 bits.
    #[inline(always)]
    pub fn watch_one(
        &self,
        patience: Patience,
        number: Number,
        size: usize,
        word: *const u8,
        comparison: c_int,
        value: u64,
    ) -> c_int {
        let (compare, is_signed) = (self.comparison(comparison), number == Number::Signed);
        let value = if is_signed { (value as i64).into() } else { i128::from(value) };
        self.words(Use::Reads("variable"), word, 1, size);
        // SAFETY: it has been checked.
        let holds = move || compare.holds(unsafe { load(word, size, is_signed) }, value);
        match patience {
            _ if holds() => return 1,
            Patience::Wait => self.wait(|| holds().then_some(())),
            Patience::Test => self.delegate.idle(),
        }
        (patience == Patience::Wait).into()
    }

    fn signal(&self, signal: *const u8) -> &AtomicU64 {
        self.words(Use::Reads("signal"), signal, 1, size_of::<u64>());
        // SAFETY: it is aligned, and symmetric memory stays mapped.
        unsafe { &*signal.cast() }
    }

    pub fn signal_wait(&self, signal: *const u8, comparison: c_int, value: u64) -> u64 {
        let (signal, compare) = (self.signal(signal), self.comparison(comparison));
        self.wait(|| Some(signal.load(Acquire)).filter(|&held| compare.holds(held, value)))
    }

    pub fn signal_fetch(&self, signal: *const u8) -> u64 {
        self.signal(signal).load(Acquire)
    }
}
