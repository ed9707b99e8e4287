//! Lending buffers to the other members for the length of a step, so that data moves only once.
//!
//! A member visits the loans of a step only until its own next post, and a lender keeps its
//! buffers until everyone has made that post. A lender that must unwind first takes them back.
//!
//! Members keep out of one another's bytes because they run the same step of the same call. Posts show
//! that only by a hash, which a program can make collide. So a loan also states its [`Terms`] in full.
//!
//! # Ordering of taking back
//! The lender poisons the job, fences, and waits until no member is `visiting`. A visitor marks
//! itself, fences, and stays out if it sees poison. Both fences are `SeqCst`, so one sees the other.
//! Leaving is a `Release` that the lender's `Acquire` follows, so all accesses are then over.
#![allow(unsafe_code)]

use super::board::Seat;
use crate::base::call::forged_agreement;
use crate::base::span::{Combine, Source, Span, Target, total_len};
use crate::base::sync::{Ordering::*, fence, yield_now};
use crate::base::wait::unwinding_cause;
use smallvec::SmallVec;
use std::future::{pending, poll_fn};
use std::ops::{Deref, DerefMut};

/// A member's buffers in one call.
#[derive(Clone, Copy)]
pub(crate) struct Loan<'a> {
    pub source: Source<'a>,
    pub target: Target<'a>,
}

/// Which of a call's loans one is.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Data,
    /// The second round of an uneven call between nodes.
    LongPieces,
    Timing,
}

/// All that decides which bytes a member touches in a step: its stage, and its call's shape, count and
/// element size. The stage is a [`Purpose`], and above that how often the loan has been renewed.
type Terms = [usize; 4];
const RENEWAL: u32 = 4;
/// In a loan, the stage shares its word with the number of sources, so that most loans fill one cache line.
const SOURCES_SHIFT: u32 = u32::BITS;
const FIRST_SPAN: usize = size_of::<Terms>() / size_of::<usize>();
const USUAL_WORDS: usize = FIRST_SPAN + 4;

/// A seat whose buffers are out on loan.
pub(crate) struct Lender<'a> {
    seat: &'a mut Seat,
    /// The terms, and then the address and the length of each source and each target.
    words: SmallVec<[usize; USUAL_WORDS]>,
}

impl Seat {
    /// Takes a step that lends these buffers, runs `body`, and takes a step to get the buffers back.
    ///
    /// # Safety
    /// Among members that make the same call and lend for the same `purpose`, none writes bytes, of its
    /// own or lent, that another uses during the same step.
    #[inline]
    pub async unsafe fn lend(
        &mut self,
        purpose: Purpose,
        sources: &[Source<'_>],
        targets: &[Target<'_>],
        body: impl AsyncFnOnce(&mut Lender<'_>),
    ) {
        self.stage = purpose as u32;
        let mut lender = Lender { words: SmallVec::from_slice(&self.terms()), seat: self };
        lender.words[0] |= sources.len() << SOURCES_SHIFT;
        for span in sources.iter().copied().chain(targets.iter().map(|target| target.source())) {
            lender.words.push(span.start().expose_provenance());
            lender.words.push(span.len());
        }
        lender.post_loan().await;
        body(&mut lender).await;
        lender.seat.stage = Purpose::Data as u32;
        lender.seat.post(Source::EMPTY, None).await;
        if total_len(sources) + total_len(targets) != 0 {
            lender.seat.meet().await;
        }
        lender.words = SmallVec::new();
        std::mem::forget(lender);
    }

    #[inline]
    fn terms(&self) -> Terms {
        let call = self.current_call();
        [self.stage as usize, bytemuck::cast(call.shape), call.count, call.element.size]
    }
}

impl Lender<'_> {
    /// Takes the next step, lending the same buffers.
    #[inline]
    pub async fn renew(&mut self) {
        self.seat.stage += RENEWAL;
        self.words[0] += RENEWAL as usize;
        self.post_loan().await;
    }

    /// As [`Seat::meet`], and fetches the loans along with their stamps.
    #[inline]
    pub async fn meet(&mut self) {
        poll_fn(|_| {
            self.seat.expect(0..self.members(), size_of::<[usize; USUAL_WORDS]>());
            self.seat.try_meet()
        })
        .await;
    }

    /// Likewise, for the loan of one member.
    #[inline]
    pub async fn hear_from(&self, member: usize) {
        poll_fn(|_| {
            self.seat.expect(member..member + 1, size_of::<[usize; USUAL_WORDS]>());
            self.seat.try_hear_from(member).map(drop)
        })
        .await;
    }

    #[inline]
    async fn post_loan(&mut self) {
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
        let loans = Loans { seat: self, terms: self.terms() };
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
    terms: Terms,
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
        let (words, mut terms) = (post.bytes, post.bytes.element::<Terms>(0));
        let sources = terms[0] >> SOURCES_SHIFT;
        terms[0] -= sources << SOURCES_SHIFT;
        if terms != self.terms {
            self.seat.board.waiters.fail(forged_agreement(&self.seat.current_call()));
        }
        let at = FIRST_SPAN + 2 * (if WRITABLE { sources } else { 0 } + index);
        // SAFETY: the stamp shows that `post_loan` wrote these words, from spans that stay valid until
        // our next post or the end of this visit. Those past the sources are writable. The terms are
        // ours, so the caller of `lend` excludes races.
        unsafe { Span::from_raw(std::ptr::with_exposed_provenance_mut(words.word(at)), words.word(at + 1)) }
    }
}

impl Drop for Loans<'_> {
    #[inline]
    fn drop(&mut self) {
        self.seat.board.visiting[self.seat.index].store(false, Release);
    }
}
