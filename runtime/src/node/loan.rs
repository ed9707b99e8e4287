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
use crate::span::{Combine, Source, Target};
use crate::sync::{Ordering::*, fence, yield_now};
use crate::wait::unwinding_cause;
use std::future::{pending, poll_fn};
use std::ops::{Deref, DerefMut};

/// A member's buffers in one call.
#[derive(Clone, Copy)]
pub(crate) struct Loan<'a> {
    pub source: Source<'a>,
    pub target: Target<'a>,
}

impl Loan<'_> {
    fn to_words(self) -> [usize; 4] {
        let Self { source, target } = self;
        [source.start().expose_provenance(), source.len(), target.start().expose_provenance(), target.len()]
    }
}

/// A seat whose buffers are out on loan.
pub(crate) struct Lender<'a> {
    seat: &'a mut Seat,
    words: [usize; 4],
}

impl Seat {
    /// Takes a step that lends `loan`, runs `body`, and takes a step to get the buffers back.
    ///
    /// # Safety
    /// No member writes bytes, of its own or lent, that another member uses during the same step.
    #[inline]
    pub async unsafe fn lend(&mut self, loan: Loan<'_>, body: impl AsyncFnOnce(&mut Lender<'_>)) {
        let mut lender = Lender { seat: self, words: loan.to_words() };
        lender.renew().await;
        body(&mut lender).await;
        lender.seat.post(Source::EMPTY, None).await;
        if !(loan.source.is_empty() && loan.target.is_empty()) {
            lender.seat.meet().await;
        }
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

    /// Opens the loans of this step. Never finishes if the job has failed.
    ///
    /// Without a network the visit must end before the next wait, since a lender may be waiting.
    #[inline]
    pub async fn visit(&self) -> Loans<'_> {
        let board = &self.seat.board;
        board.visiting[self.seat.index].store(true, Relaxed);
        fence(SeqCst);
        let loans = Loans { seat: self.seat };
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
    /// A member's loan. Panics unless its post has been waited for.
    #[inline]
    pub fn of(&self, member: usize) -> Loan<'_> {
        let post = self.seat.find(member).filter(|post| post.is_loan).expect("a loan is awaited before use");
        let mut words = [0usize; 4];
        Target::of_mut(&mut words).copy_from(post.bytes);
        let start = std::ptr::with_exposed_provenance_mut;
        // SAFETY: the stamp shows that `renew` wrote these words, from spans that stay valid until
        // our next post or the end of this visit. The caller of `lend` excludes races.
        unsafe {
            let source = Source::from_raw(start(words[0]), words[1]);
            Loan { source, target: Target::from_raw(start(words[2]), words[3]) }
        }
    }
}

impl Drop for Loans<'_> {
    #[inline]
    fn drop(&mut self) {
        self.seat.board.visiting[self.seat.index].store(false, Release);
    }
}
