//! Scatter, gather and exchange between groups: each pair has its own bytes.

use super::bulk::Bulk;
use super::link::{Link, Reading};
use crate::base::span::{Span, total_len, unpack};
use crate::base::thresholds::ROUTED_BYTES;
use smallvec::SmallVec;
use std::future::poll_fn;
use std::task::{Poll, ready};

/// Groups that one group sends to at a time.
const WINDOW: usize = 32;

pub(crate) type Spans<'a, const WRITABLE: bool> = SmallVec<[Span<'a, WRITABLE>; 4]>;

/// What one group trades with each of the others. Both ends list the bytes in the same order.
pub(crate) trait Traffic {
    fn outgoing(&self, to: usize) -> Spans<'_, false>;
    fn incoming(&self, from: usize) -> Spans<'_, true>;
}

impl Link<'_> {
    /// Whether traffic is routed, if no two groups trade more than `most_bytes`.
    #[inline(always)]
    pub fn routes(&self, most_bytes: usize) -> bool {
        self.nodes.len() > 3 && most_bytes <= ROUTED_BYTES
    }

    /// If it `is_copied`, each group sends the same bytes to all. No two trade more than `most_bytes`.
    /// All groups give the same for both.
    pub async fn deliver(&self, traffic: &dyn Traffic, is_copied: bool, most_bytes: usize) {
        if !self.routes(most_bytes) {
            let mut delivery = Delivery::of_all(*self, traffic);
            return poll_fn(|_| delivery.advance()).await;
        }
        let leave =
            |to, parcel: &mut Vec<u8>| traffic.outgoing(to).iter().for_each(|span| span.append_to(parcel));
        let land = |from, parcel: &[u8]| {
            let spans = traffic.incoming(from);
            (total_len(&spans) == parcel.len()).then(|| unpack(parcel, &spans))
        };
        Self { is_lean: false, ..*self }.route(is_copied, leave, land).await;
    }

    /// Moves only the traffic above `most_skipped` bytes, for which all groups give the same.
    ///
    /// Groups without any take no part, and so compare no calls.
    pub async fn deliver_long(&self, traffic: &dyn Traffic, most_skipped: usize) {
        let mut delivery =
            Delivery { first: 1, meets_partners: false, most_skipped, ..Delivery::of_all(*self, traffic) };
        poll_fn(|_| delivery.advance()).await;
    }
}

/// Sends each group its bytes directly, a window of groups at a time. Polled by hand, as a `Spread` is.
pub(crate) struct Delivery<'a, T: ?Sized> {
    link: Link<'a>,
    traffic: &'a T,
    /// Whether the first window is the partners in recursive doubling, who trade even empty messages
    /// unless the link is lean.
    meets_partners: bool,
    /// With other groups, traffic of up to this many bytes is left out.
    most_skipped: usize,
    /// How far off the first group of the window is, or 0 for the partners.
    first: usize,
    /// How many groups of the window have been sent to, and how many read.
    sent: usize,
    read: usize,
    /// Where the message that is awaited goes.
    landing: Option<(Spans<'a, true>, Reading)>,
    bulks: Vec<Bulk<'a>>,
}

impl<'a, T: Traffic + ?Sized> Delivery<'a, T> {
    #[inline(always)]
    pub fn of_all(link: Link<'a>, traffic: &'a T) -> Self {
        Self {
            link,
            traffic,
            meets_partners: true,
            most_skipped: 0,
            first: 0,
            sent: 0,
            read: 0,
            landing: None,
            bulks: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn advance(&mut self) -> Poll<()> {
        while self.first < self.link.nodes.len() {
            while let Some(to) = self.group_at(self.sent, true) {
                if !self.has_met(to) {
                    let spans = self.traffic.outgoing(to);
                    if self.first == 0 || total_len(&spans) > self.most_skipped {
                        self.bulks.extend(self.link.send(to, &spans));
                    }
                }
                self.sent += 1;
            }
            while let Some(from) = self.group_at(self.read, false) {
                if !self.has_met(from) {
                    let (spans, reading) =
                        self.landing.get_or_insert_with(|| (self.traffic.incoming(from), Reading::default()));
                    if self.first == 0 || total_len(spans) > self.most_skipped {
                        self.bulks.extend(ready!(self.link.try_receive(from, spans, reading)));
                    }
                    self.landing = None;
                }
                self.read += 1;
            }
            while let Some(bulk) = self.bulks.last() {
                ready!(self.link.try_finish(bulk));
                self.bulks.pop();
            }
            (self.first, self.sent, self.read) =
                (if self.first == 0 { 1 } else { self.first + WINDOW }, 0, 0);
        }
        Poll::Ready(())
    }

    /// The group at a place in the window, for sending or for reading.
    #[inline(always)]
    fn group_at(&self, place: usize, sends: bool) -> Option<usize> {
        let (me, groups, distance) = (self.link.group, self.link.nodes.len(), self.first + place);
        if self.first == 0 {
            return self.link.doubling().partner(me, place);
        }
        // Everyone starts at a different group, so that none is swamped.
        (place < WINDOW && distance < groups).then(|| {
            let unwrapped = if sends { me + distance } else { me + groups - distance };
            unwrapped.checked_sub(groups).unwrap_or(unwrapped)
        })
    }

    /// Whether an earlier window had this group.
    #[inline(always)]
    fn has_met(&self, group: usize) -> bool {
        self.meets_partners
            && self.first != 0
            && self.link.doubling().partners(self.link.group).any(|near| near == group)
    }
}
