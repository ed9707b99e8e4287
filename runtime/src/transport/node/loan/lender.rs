//! Making a loan, visiting it, and taking it back.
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

use crate::base::call::{Call, forged_agreement};
use crate::base::span::{Combine, Source, Span, Target, total_len};
use crate::base::sync::{Ordering::*, fence, yield_now};
use crate::base::wait::unwinding_cause;
use crate::transport::node::board::Seat;
use smallvec::SmallVec;
use std::future::poll_fn;
use std::ops::{Deref, DerefMut};
use std::task::Poll;

/// What members do with a loan. Each way to use one has its own, so that no two ways can meet.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Reading,
    Blocks,
    Pieces,
    Shares,
    Windows,
    Scan,
    /// The last, as [`RENEWAL`] assumes.
    Pipeline,
}

/// All that decides which bytes a member touches in a step: its stage, and its call's shape, count and
/// element size. The stage is a [`Purpose`], and above that how often the loan has been renewed.
type Terms = [usize; 4];
const RENEWAL: usize = Purpose::Pipeline as usize + 1;
/// In a loan, the stage shares its word with the number of sources, so that most loans fill one cache line.
const SOURCES_SHIFT: u32 = u32::BITS;
const FIRST_SPAN: usize = size_of::<Terms>() / size_of::<usize>();
const USUAL_WORDS: usize = FIRST_SPAN + 4;

#[inline]
fn terms(purpose: Purpose, call: &Call) -> Terms {
    [purpose as usize, bytemuck::cast(call.shape), call.count, call.element.size]
}

/// A loan's terms, and its number of sources.
#[inline(always)]
fn header(words: Source<'_>) -> (Terms, usize) {
    let mut terms = words.element::<Terms>(0);
    let sources = terms[0] >> SOURCES_SHIFT;
    terms[0] -= sources << SOURCES_SHIFT;
    (terms, sources)
}

/// A seat whose buffers are out on loan.
pub(super) struct Lender<'a> {
    seat: &'a mut Seat,
    /// The terms, and then the address and the length of each source and each target.
    words: SmallVec<[usize; USUAL_WORDS]>,
}

impl Seat {
    /// Takes a step that lends these buffers, runs `body`, and takes a step to get the buffers back.
    ///
    /// # Safety
    /// Among members that lend for the same `purpose` and `call`, none writes bytes, of its own
    /// or lent, that another uses during the same step.
    #[inline]
    pub(super) async unsafe fn lend(
        &mut self,
        purpose: Purpose,
        call: &Call,
        sources: &[Source<'_>],
        targets: &[Target<'_>],
        body: impl AsyncFnOnce(&mut Lender<'_>),
    ) {
        let mut lender = Lender { words: SmallVec::from_slice(&terms(purpose, call)), seat: self };
        lender.words[0] |= sources.len() << SOURCES_SHIFT;
        for span in sources.iter().copied().chain(targets.iter().map(|target| target.source())) {
            lender.words.push(span.start().expose_provenance());
            lender.words.push(span.len());
        }
        lender.post_loan().await;
        body(&mut lender).await;
        poll_fn(|_| lender.seat.try_post(0, None::<&dyn Combine>, |_| ())).await;
        if total_len(sources) + total_len(targets) != 0 {
            poll_fn(|_| lender.seat.try_meet()).await;
        }
        lender.words = SmallVec::new();
        std::mem::forget(lender);
    }
}

impl Lender<'_> {
    /// Takes the next step, lending the same buffers.
    #[inline]
    pub async fn renew(&mut self) {
        self.words[0] += RENEWAL;
        self.post_loan().await;
    }

    /// Waits as [`Seat::try_hear`] does, and fetches the loans along with their stamps.
    #[inline]
    pub fn hear(&mut self, sender: Option<usize>) -> impl Future<Output = ()> {
        poll_fn(move |_| self.seat.try_hear(sender, size_of::<[usize; USUAL_WORDS]>()))
    }

    #[inline]
    pub fn meet(&mut self) -> impl Future<Output = ()> {
        self.hear(None)
    }

    /// Opens the loans of this step, which have the terms of ours. See [`Seat::open`].
    #[inline]
    pub fn visit(&self) -> impl Future<Output = Loans<'_>> {
        self.seat.open(header(Source::of(&self.words)).0)
    }

    #[inline]
    fn post_loan(&mut self) -> impl Future<Output = ()> {
        poll_fn(|_| {
            let words = Source::of(&self.words);
            self.seat.try_write(words.len(), true, None::<&dyn Combine>, |post| post.copy_from(words))
        })
    }
}

impl Seat {
    /// Whether a member's post at this step is a loan. Panics unless that has been waited for.
    #[inline]
    pub fn is_lent(&self, member: usize) -> bool {
        self.find(member).expect("a post is awaited before it is read").is_loan
    }

    /// Opens what others have lent for [`Purpose::Reading`], whether or not this member lends.
    #[inline]
    pub(super) fn visit_to_read(&self) -> impl Future<Output = Loans<'_>> {
        self.open(terms(Purpose::Reading, &self.current_call()))
    }

    /// Opens the loans of this step. Never finishes if the job has failed.
    ///
    /// Without a network the visit must end before the next wait, since a lender may be waiting.
    #[inline]
    fn open(&self, terms: Terms) -> impl Future<Output = Loans<'_>> {
        poll_fn(move |_| {
            assert!(!self.board.visiting[self.index].load(Relaxed), "the first visit to end would end both");
            self.board.visiting[self.index].store(true, Relaxed);
            fence(SeqCst);
            let loans = Loans { seat: self, terms };
            if self.board.waiters.poison.is_set() { Poll::Pending } else { Poll::Ready(loans) }
        })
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
pub(super) struct Loans<'a> {
    seat: &'a Seat,
    terms: Terms,
}

impl Loans<'_> {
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
        let (words, (terms, sources)) = (post.bytes, header(post.bytes));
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
