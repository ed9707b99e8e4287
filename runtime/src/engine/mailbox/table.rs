//! The table of an image's sends and receives that have been started.
//!
//! Entries are plain words, written in place. Moving enums and structs about made the processor wait
//! for its own stores, which tripled the cost of a short message.

use super::queue::{Pattern, Search};
use crate::base::element::Element;
use crate::base::envelope::{Content, Envelope, INTERNAL};
use crate::base::line::SourceLine;
use crate::base::span::{Held, Target, resize_for_landing};
use crate::base::sync::{AtomicUsize, Ordering::Relaxed};
use crate::engine::watcher::Watcher;
use bytemuck::Pod;
use std::any::Any;
use std::fmt;

/// The requests that one scope must see finished. They form a ring in the table, through an entry of its own.
pub(crate) struct RequestList {
    /// That entry's key, if there is one. Changed only under the mailbox's lock.
    head: AtomicUsize,
}

impl RequestList {
    const NO_HEAD: usize = usize::MAX;

    pub fn new() -> Self {
        Self { head: AtomicUsize::new(Self::NO_HEAD) }
    }

    #[inline(always)]
    pub fn head(&self) -> Option<usize> {
        Some(self.head.load(Relaxed)).filter(|&head| head != Self::NO_HEAD)
    }
}

/// The scope of a call that the caller waits for at once.
pub(crate) const BLOCKING: Option<&RequestList> = None;

/// Who sent a message, and how long it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The sender's rank in the team.
    pub source: usize,
    /// The tag that the sender gave.
    pub tag: u32,
    /// The length of the whole message.
    pub bytes: usize,
}

impl Status {
    /// How many elements of type `T` the message holds. Not collective.
    pub fn count<T>(&self) -> usize {
        self.bytes.checked_div(size_of::<T>()).unwrap_or(0)
    }
}

/// A message matched a receive, but did not fit it. The message is gone, and the buffer unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReceiveError {
    /// The message is longer than the buffer, or there is no memory for its `Vec`.
    #[error("the message from rank {} with tag {} has {} bytes, more than its buffer", .0.source, .0.tag, .0.bytes)]
    Truncated(Status),
    /// The message was sent as another element type.
    #[error("the message from rank {} with tag {} was sent as another element type", .0.source, .0.tag)]
    WrongType(Status),
}

/// What came of a request, in two words, which travel in registers.
#[derive(Clone, Copy, Default)]
pub(crate) struct Outcome {
    source_and_tag: u64,
    bytes_and_fit: u64,
}

impl Outcome {
    #[inline(always)]
    pub fn into_result(self) -> Result<Status, ReceiveError> {
        let Self { source_and_tag, bytes_and_fit } = self;
        let status = Status {
            source: (source_and_tag >> 32) as usize,
            tag: source_and_tag as u32,
            bytes: (bytes_and_fit >> 2) as usize,
        };
        match bytes_and_fit & 3 {
            fit if fit == Fit::Fits as u64 => Ok(status),
            fit if fit == Fit::Truncated as u64 => Err(ReceiveError::Truncated(status)),
            _ => Err(ReceiveError::WrongType(status)),
        }
    }
}

/// A call that names a peer and a tag. As a receive, it says which messages it takes.
#[derive(Clone, Copy)]
pub(crate) struct Query {
    /// The verb, up to the peer: "send to".
    pub verb: &'static &'static str,
    pub context: u64,
    pub peer: u64,
    pub tag: u64,
    pub site: SourceLine,
}

impl Query {
    /// Any peer, or any tag.
    pub const ANY: u64 = Pattern::ANY;
    const NO_TAG: u64 = u64::MAX - 1;

    /// A one-sided call, from the user's line.
    #[track_caller]
    pub fn untagged(verb: &'static &'static str, peer: usize) -> Self {
        Self { verb, context: 0, peer: peer as u64, tag: Self::NO_TAG, site: SourceLine::caller() }
    }

    #[inline(always)]
    pub fn pattern(&self) -> Pattern {
        Pattern { context: self.context, source: self.peer, tag: self.tag }
    }
}

/// The search for a message's receive, among the keys of entries.
#[derive(Clone, Copy)]
pub(crate) struct ReceiveFor<'a>(pub Envelope, pub &'a Table);

impl Search<usize, 1> for ReceiveFor<'_> {
    fn wanted(&self) -> impl IntoIterator<Item = Pattern> {
        Pattern::all_for(&self.0)
    }

    #[inline(always)]
    fn matches(&self, key: &usize) -> bool {
        self.1.entries[*key].query.pattern().matches(&self.0)
    }

    fn patterns_of(&self, key: &usize) -> [Pattern; 1] {
        [self.1.entries[*key].query.pattern()]
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |noun, number| {
            if number == Self::ANY { format!("any {noun}") } else { format!("{noun} {number}") }
        };
        if self.context & INTERNAL != 0 {
            return write!(f, "strided, waiting for rank {} at {}", self.peer, self.site);
        }
        write!(f, "{} {}", self.verb, name("rank", self.peer))?;
        if self.tag != Self::NO_TAG {
            write!(f, " with {}", name("tag", self.tag))?;
        }
        write!(f, " at {}", self.site)
    }
}

/// A `Vec` that takes a message of any length.
pub(crate) trait VecLanding: Send {
    /// `None`, and nothing changes, unless that is whole elements for which there is memory.
    fn resize_to(&'static mut self, bytes: usize) -> Option<Held<true>>;
    /// Becomes `buffer`, a `Vec` of the same type.
    fn adopt(&mut self, buffer: Box<dyn Any>);
}

impl<T: Pod + Send> VecLanding for Vec<T> {
    fn resize_to(&'static mut self, bytes: usize) -> Option<Held<true>> {
        let count = bytes.checked_div(size_of::<T>()).unwrap_or(0);
        (count * size_of::<T>() == bytes && resize_for_landing(self, count)).then(|| Held::of(self))
    }

    fn adopt(&mut self, buffer: Box<dyn Any>) {
        *self = *buffer.downcast().expect("the element types have been compared");
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    /// No request: a free entry, or the head of a [`RequestList`].
    Vacant,
    /// A receive without a message.
    Expecting,
    /// A send that awaits its receiver.
    Requested,
    /// A receive that awaits the network, or its sender's part of the copying.
    Filling,
    /// A get or an atomic that awaits replies.
    Fetching,
    Done,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fit {
    Fits,
    Truncated,
    WrongType,
}

pub(crate) struct Entry {
    pub stage: Stage,
    pub fit: Fit,
    /// Whether nobody will collect the outcome.
    pub is_detached: bool,
    /// Its neighbours in its scope's list. Without a scope, itself. A free entry's `next` is the next free one.
    previous: u32,
    next: u32,
    pub watcher: Option<Watcher>,
    pub query: Query,
    /// The fingerprint of a receive's element type, and once it has failed for that, of its message's.
    pub element: u64,
    pub element_type: &'static Element,
    pub source: Held<false>,
    pub target: Held<true>,
    /// Where a receive puts its message, in place of `target`.
    pub vec: Option<&'static mut dyn VecLanding>,
    pub status: Status,
}

impl Entry {
    #[inline(always)]
    pub fn outcome(&self) -> Outcome {
        Outcome {
            source_and_tag: (self.status.source as u64) << 32 | u64::from(self.status.tag),
            bytes_and_fit: (self.status.bytes as u64) << 2 | self.fit as u64,
        }
    }

    /// Why a receive has failed, if it has.
    pub fn failure(&self) -> Option<String> {
        let (Status { source, tag, bytes }, wanted) = (self.status, self.element_type);
        let count = |bytes: usize| bytes.checked_div(wanted.size).unwrap_or(0);
        let problem = match self.fit {
            Fit::Fits => return None,
            Fit::Truncated => {
                format!(
                    "has {} x {}, but there is room for {}",
                    count(bytes),
                    wanted.name(),
                    count(self.target.span().len())
                )
            }
            Fit::WrongType => match Element::known().find(|(fingerprint, _)| *fingerprint == self.element) {
                Some((_, sent)) => format!("was sent as {sent}, not as {}", wanted.name()),
                None => format!("was not sent as {}", wanted.name()),
            },
        };
        Some(format!("the message from rank {source} with tag {tag} {problem}"))
    }

    /// Whether a receive can take a message as it is. One into a `Vec` never can.
    #[inline(always)]
    pub fn has_room_for(&self, element: u64, bytes: usize) -> bool {
        self.element == element && bytes <= self.target.span().len() && self.vec.is_none()
    }

    /// Whether its end must be acted on, since nobody is going to look at it.
    #[inline(always)]
    pub fn needs_announcing(&self) -> bool {
        self.watcher.is_some() | self.is_detached
    }

    /// Sizes a receive's `Vec` for the message that has matched, or notes that this does not fit.
    #[inline(never)]
    pub fn make_room(&mut self, element: u64, content: Content) {
        if self.element != element {
            (self.fit, self.element) = (Fit::WrongType, element);
        } else if self.vec.is_none() || content != Content::Owned {
            if let Some(vec) = self.vec.take() {
                self.target = vec.resize_to(self.status.bytes).unwrap_or_default();
            }
            if self.target.span().len() < self.status.bytes {
                self.fit = Fit::Truncated;
            }
        }
    }

    /// Where the data of the message that has matched goes.
    #[inline(always)]
    pub fn room(&self) -> Target<'_> {
        self.target.span().slice(0..self.status.bytes)
    }
}

#[derive(Default)]
pub(crate) struct Table {
    pub entries: Vec<Entry>,
    /// The first free entry, or if there is none, the number of entries.
    vacant: u32,
    occupied: usize,
    lists: usize,
}

impl Table {
    /// A table this long is emptied when it falls idle, so that one burst does not hold its memory for good.
    const KEPT: usize = 1024;

    #[inline(always)]
    pub fn open(&mut self, stage: Stage, query: &Query, scope: Option<&RequestList>) -> (usize, &mut Entry) {
        let head = scope.map(|list| list.head().unwrap_or_else(|| self.open_list(list)));
        let (key, entries) = (self.occupy(), &mut self.entries[..]);
        let neighbours = head.map(|head| {
            let last = std::mem::replace(&mut entries[head].previous, key as u32);
            entries[last as usize].next = key as u32;
            (last, head as u32)
        });
        let entry = &mut entries[key];
        (entry.previous, entry.next) = neighbours.unwrap_or((key as u32, key as u32));
        (entry.stage, entry.fit, entry.is_detached) = (stage, Fit::Fits, false);
        entry.query = *query;
        (key, entry)
    }

    #[inline(always)]
    fn occupy(&mut self) -> usize {
        let key = self.vacant as usize;
        self.vacant = if let Some(entry) = self.entries.get(key) { entry.next } else { self.grow() };
        self.occupied += 1;
        key
    }

    #[inline(never)]
    fn open_list(&mut self, list: &RequestList) -> usize {
        let head = self.occupy();
        list.head.store(head, Relaxed);
        (self.entries[head].previous, self.entries[head].next) = (head as u32, head as u32);
        self.lists += 1;
        head
    }

    /// Whether an open scope has started a request.
    pub fn has_lists(&self) -> bool {
        self.lists != 0
    }

    /// The keys in a list, oldest first.
    pub fn listed(&self, list: &RequestList) -> impl Iterator<Item = usize> {
        let head = list.head();
        let next =
            move |&key: &usize| Some(self.entries[key].next as usize).filter(|&next| Some(next) != head);
        std::iter::successors(head, next).skip(1)
    }

    /// Frees the head of a list, if it has no requests.
    pub fn close_list(&mut self, list: &RequestList) {
        if let Some(head) = list.head().filter(|&head| self.entries[head].next as usize == head) {
            list.head.store(RequestList::NO_HEAD, Relaxed);
            self.lists -= 1;
            self.close(head);
        }
    }

    /// Adds an entry, and returns how many there are.
    #[cold]
    fn grow(&mut self) -> u32 {
        self.entries.push(Entry {
            stage: Stage::Vacant,
            fit: Fit::Fits,
            is_detached: false,
            previous: 0,
            next: 0,
            watcher: None,
            query: Query::untagged(&"", 0),
            element: 0,
            element_type: Element::of::<()>(),
            source: Held::default(),
            target: Held::default(),
            vec: None,
            status: Status::default(),
        });
        u32::try_from(self.entries.len()).expect("memory runs out first")
    }

    /// Ends a request if it has finished, and gives its outcome.
    #[inline(always)]
    pub fn collect(&mut self, key: usize) -> Option<Outcome> {
        let entry = &self.entries[key];
        let outcome = (entry.stage == Stage::Done).then(|| entry.outcome())?;
        self.close(key);
        Some(outcome)
    }

    #[inline(always)]
    pub fn close(&mut self, key: usize) {
        let entries = &mut self.entries[..];
        let Entry { previous, next, .. } = entries[key];
        entries[previous as usize].next = next;
        entries[next as usize].previous = previous;
        (entries[key].stage, entries[key].next) = (Stage::Vacant, self.vacant);
        (self.vacant, self.occupied) = (key as u32, self.occupied - 1);
        if self.occupied == 0 && entries.len() > Self::KEPT {
            self.shrink();
        }
    }

    #[cold]
    fn shrink(&mut self) {
        *self = Self::default();
    }
}
