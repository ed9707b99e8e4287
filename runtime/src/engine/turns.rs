//! Runs an image's calls on one team one at a time, in the order that they were made, on any thread.
//!
//! # Ordering
//! A ticket lock. The holder of ticket `n` has the value from when it loads `finished == n` with
//! `Acquire` until it stores `n + 1` with `Release`. An abandoned call never passes the turn on.
#![allow(unsafe_code)]

use crate::base::boxed::boxed;
use crate::base::sync::{AtomicU64, Ordering::*, UnsafeCell};
use std::cell::Cell;
use std::future::poll_fn;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

#[repr(align(128))]
pub(crate) struct Turns<T> {
    finished: AtomicU64,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder of the current ticket reaches the value, as with a mutex.
unsafe impl<T: Send> Sync for Turns<T> {}

/// Hands out each ticket once.
pub(crate) struct Dispenser<T> {
    turns: Arc<Turns<T>>,
    issued: Cell<u64>,
}

impl<T: Send + 'static> Dispenser<T> {
    pub fn new(value: T) -> Self {
        let turns = Turns { finished: AtomicU64::new(0), value: UnsafeCell::new(value) };
        Self { turns: Arc::new(turns), issued: Cell::new(0) }
    }

    fn next_number(&self) -> u64 {
        self.issued.replace(self.issued.get() + 1)
    }

    #[inline]
    pub fn ticket(&self) -> Ticket<&Turns<T>> {
        Ticket { turns: &self.turns, number: self.next_number() }
    }

    /// A ticket that may outlive the dispenser, and the means to tell when its call has finished.
    pub(super) fn lasting_ticket(&self) -> (Ticket<Arc<Turns<T>>>, Receipt) {
        let number = self.next_number();
        (Ticket { turns: self.turns.clone(), number }, Receipt { turns: self.turns.clone(), number })
    }

    /// The next call, as a task that runs `body` in its turn.
    pub fn task(&self, body: impl AsyncFnOnce(&mut T) + Send + 'static) -> (Task, Receipt) {
        // SAFETY: it borrows nothing.
        unsafe { self.borrowing_task(body) }
    }

    /// # Safety
    /// The task finishes, or is dropped, before `'a` ends.
    #[inline(always)]
    pub unsafe fn borrowing_task<'a>(&self, body: impl AsyncFnOnce(&mut T) + Send + 'a) -> (Task, Receipt) {
        type Boxed<'a> = Pin<Box<dyn Future<Output = ()> + 'a>>;
        let (ticket, receipt) = self.lasting_ticket();
        let call = boxed(|| ticket.run(body));
        // SAFETY: only the lifetime changes, and the caller answers for that.
        (Task(unsafe { std::mem::transmute::<Boxed<'a>, Boxed<'static>>(call) }), receipt)
    }
}

/// A call that any thread may move along.
pub(crate) struct Task(Pin<Box<dyn Future<Output = ()>>>);

// SAFETY: it is given only what is `Send`, so each span in it was made there, and all its copies move with
// it. Only a thread-local could share one with a thread that it has left, and the runtime has none such.
unsafe impl Send for Task {}

impl Task {
    pub fn poll(&mut self) -> Poll<()> {
        self.0.as_mut().poll(&mut Context::from_waker(Waker::noop()))
    }
}

pub(crate) struct Ticket<P> {
    turns: P,
    number: u64,
}

impl<T, P: Deref<Target = Turns<T>>> Ticket<P> {
    #[inline(always)]
    pub fn try_turn(&self) -> Poll<()> {
        if self.turns.finished.load(Acquire) == self.number { Poll::Ready(()) } else { Poll::Pending }
    }

    /// As [`Receipt::queue`].
    pub fn queue(&self) -> usize {
        std::ptr::from_ref::<Turns<T>>(&self.turns).addr()
    }

    /// Runs `call`. Panics unless the turn has come.
    #[inline(always)]
    pub fn take_turn<R>(self, call: impl FnOnce(&mut T) -> R) -> R {
        assert!(self.try_turn().is_ready());
        // SAFETY: it is this ticket's turn, and there is one ticket with each number.
        let result = call(self.turns.value.with_mut(|value| unsafe { &mut *value }));
        self.turns.finished.store(self.number + 1, Release);
        result
    }

    /// Waits for the turn, and runs `call`. All that `call` owns is dropped before it counts as finished.
    pub async fn run(self, call: impl AsyncFnOnce(&mut T)) {
        poll_fn(|_| self.try_turn()).await;
        // SAFETY: as in `take_turn`.
        call(self.turns.value.with_mut(|value| unsafe { &mut *value })).await;
        self.turns.finished.store(self.number + 1, Release);
    }
}

trait Counted: Send + Sync {
    fn finished(&self) -> u64;
}

impl<T: Send> Counted for Turns<T> {
    fn finished(&self) -> u64 {
        self.finished.load(Acquire)
    }
}

/// Tells when one call has finished, and with it all earlier calls in its queue.
#[derive(Clone)]
pub(crate) struct Receipt {
    turns: Arc<dyn Counted>,
    number: u64,
}

impl Receipt {
    pub fn is_finished(&self) -> bool {
        self.turns.finished() > self.number
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    /// The same for calls that take turns with one another.
    pub fn queue(&self) -> usize {
        Arc::as_ptr(&self.turns).addr()
    }
}
