//! Lending buffers to the other members for the length of a step, so that data moves only once.
//!
//! A member visits the loans of a step only until its own next post, and a lender keeps its
//! buffers until everyone has made that post. A lender that must unwind first takes them back.
//!
//! # Ordering of taking back
//! The lender poisons the job, fences, and waits until no member is `visiting`. A visitor marks
//! itself, fences, and stays out if it sees poison. Both fences are `SeqCst`, so one sees the other.
//! Leaving is a `Release` that the lender's `Acquire` follows, so all accesses are then over.
#![allow(unsafe_code)]

use super::board::Seat;
use crate::span::{Combine, Source, Span, Target, total_len};
use crate::sync::{Ordering::*, fence, yield_now};
use crate::wait::unwinding_cause;
use smallvec::SmallVec;
use std::future::{pending, poll_fn};
use std::ops::{Deref, DerefMut};

/// A member's buffers in one call.
#[derive(Clone, Copy)]
pub(crate) struct Loan<'a> {
    pub source: Source<'a>,
    pub target: Target<'a>,
}

/// A seat whose buffers are out on loan.
pub(crate) struct Lender<'a> {
    seat: &'a mut Seat,
    /// How many sources there are, and then the address and the length of each source and each target.
    words: SmallVec<[usize; 9]>,
}

impl Seat {
    /// Takes a step that lends these buffers, runs `body`, and takes a step to get the buffers back.
    ///
    /// # Safety
    /// No member writes bytes, of its own or lent, that another member uses during the same step.
    #[inline]
    pub async unsafe fn lend(
        &mut self,
        sources: &[Source<'_>],
        targets: &[Target<'_>],
        body: impl AsyncFnOnce(&mut Lender<'_>),
    ) {
        let mut lender = Lender { seat: self, words: SmallVec::from_slice(&[sources.len()]) };
        for span in sources.iter().copied().chain(targets.iter().map(|target| target.source())) {
            lender.words.push(span.start().expose_provenance());
            lender.words.push(span.len());
        }
        lender.renew().await;
        body(&mut lender).await;
        lender.seat.post(Source::EMPTY, None).await;
        if total_len(sources) + total_len(targets) != 0 {
            lender.seat.meet().await;
        }
        lender.words = SmallVec::new();
        std::mem::forget(lender);
    }
}

impl Lender<'_> {
    /// Takes the next step, lending the same buffers.
    #[inline]
    pub async fn renew(&mut self) {
        let words = Source::of(&self.words);
        poll_fn(|_| {
            self.seat.try_write(words.len(), true, None::<&dyn Combine>, |post| post.copy_from(words))
        })
        .await;
    }
}

impl Seat {
    /// Whether a member's post at this step is a loan. Panics unless that has been waited for.
    #[inline]
    pub fn is_lent(&self, member: usize) -> bool {
        self.find(member).expect("a post is awaited before it is read").is_loan
    }

    /// Opens the loans of this step. Never finishes if the job has failed.
    ///
    /// Without a network the visit must end before the next wait, since a lender may be waiting.
    #[inline]
    pub async fn visit(&self) -> Loans<'_> {
        let board = &self.board;
        board.visiting[self.index].store(true, Relaxed);
        fence(SeqCst);
        let loans = Loans { seat: self };
        if board.waiters.poison.is_set() {
            drop(loans);
            return pending().await;
        }
        loans
    }
}

impl Deref for Lender<'_> {
    type Target = Seat;

    fn deref(&self) -> &Seat {
        self.seat
    }
}

impl DerefMut for Lender<'_> {
    fn deref_mut(&mut self) -> &mut Seat {
        self.seat
    }
}

/// Runs only when a call is abandoned half way.
impl Drop for Lender<'_> {
    fn drop(&mut self) {
        let board = &self.seat.board;
        board.waiters.spoil(unwinding_cause());
        for visiting in &board.visiting {
            while visiting.load(Acquire) {
                yield_now();
            }
        }
    }
}

/// The loans of one step, which cannot be taken back while this lives.
pub(crate) struct Loans<'a> {
    seat: &'a Seat,
}

impl Loans<'_> {
    /// A member's first source and first target.
    #[inline]
    pub fn of(&self, member: usize) -> Loan<'_> {
        Loan { source: self.source(member, 0), target: self.target(member, 0) }
    }

    /// One of the sources that a member has lent. Panics unless its post has been waited for.
    #[inline]
    pub fn source(&self, member: usize, index: usize) -> Source<'_> {
        self.span(member, index)
    }

    /// As [`Self::source`].
    #[inline]
    pub fn target(&self, member: usize, index: usize) -> Target<'_> {
        self.span(member, index)
    }

    #[inline(always)]
    fn span<const WRITABLE: bool>(&self, member: usize, index: usize) -> Span<'_, WRITABLE> {
        let post = self.seat.find(member).filter(|post| post.is_loan).expect("a loan is awaited before use");
        let (words, skipped) = (post.bytes, if WRITABLE { post.bytes.word(0) } else { 0 });
        let at = 1 + 2 * (skipped + index);
        // SAFETY: the stamp shows that `renew` wrote these words, from spans that stay valid until
        // our next post or the end of this visit. Those past the sources are writable. The caller of
        // `lend` excludes races.
        unsafe { Span::from_raw(std::ptr::with_exposed_provenance_mut(words.word(at)), words.word(at + 1)) }
    }
}

impl Drop for Loans<'_> {
    #[inline]
    fn drop(&mut self) {
        self.seat.board.visiting[self.seat.index].store(false, Release);
    }
}
