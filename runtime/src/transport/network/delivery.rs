//! Scatter, gather and exchange between groups: each pair has its own bytes.

use super::bulk::Bulk;
use super::link::{Link, Reading};
use crate::base::span::{Span, total_len, unpack};
use crate::base::thresholds::ROUTED_BYTES;
use crate::base::wait::Wait;
use smallvec::SmallVec;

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
            return Delivery::of_all(*self, traffic).run().await;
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
        Delivery { first: 1, meets_partners: false, most_skipped, ..Delivery::of_all(*self, traffic) }
            .run()
            .await;
    }
}

/// Sends each group its bytes directly, a window of groups at a time.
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
    bulks: Vec<Bulk<'a>>,
}

impl<'a, T: Traffic + ?Sized> Delivery<'a, T> {
    #[inline(always)]
    pub fn of_all(link: Link<'a>, traffic: &'a T) -> Self {
        Self { link, traffic, meets_partners: true, most_skipped: 0, first: 0, bulks: Vec::new() }
    }

    async fn run(mut self) {
        loop {
            let sent = self.send_window();
            let mut place = 0;
            while let Some((from, spans)) = self.next_landing(&mut place) {
                self.bulks.extend(self.link.receive(from, &spans).await);
            }
            self.link.finish(self.bulks.drain(..)).await;
            if !self.next_window(sent) {
                return;
            }
        }
    }

    /// As [`Self::run`], without a future. It does `meanwhile` once the first messages have left.
    #[inline(always)]
    pub fn block(mut self, wait: &impl Wait, meanwhile: impl FnOnce()) {
        let mut meanwhile = Some(meanwhile);
        loop {
            let sent = self.send_window();
            // Long data moves only while we poll, so work on it would hold up the other groups.
            meanwhile.take_if(|_| self.bulks.is_empty()).into_iter().for_each(|work| work());
            let mut place = 0;
            while let Some((from, spans)) = self.next_landing(&mut place) {
                let mut reading = Reading::default();
                self.bulks.extend(wait.until(
                    #[inline(always)]
                    || self.link.try_receive(from, &spans, &mut reading),
                ));
            }
            while let Some(bulk) = self.bulks.pop() {
                wait.until(|| self.link.try_finish(&bulk));
            }
            if !self.next_window(sent) {
                return meanwhile.into_iter().for_each(|work| work());
            }
        }
    }

    /// Returns how many groups the window has.
    #[inline(always)]
    fn send_window(&mut self) -> usize {
        let mut place = 0;
        while let Some(to) = self.group_at(place, true) {
            if !self.has_met(to) {
                let spans = self.traffic.outgoing(to);
                if self.first == 0 || total_len(&spans) > self.most_skipped {
                    self.bulks.extend(self.link.send(to, &spans));
                }
            }
            place += 1;
        }
        place
    }

    /// The next group of the window that is read from, from a `place` on, and where its bytes go.
    #[inline(always)]
    fn next_landing(&self, place: &mut usize) -> Option<(usize, Spans<'a, true>)> {
        loop {
            let from = self.group_at(*place, false)?;
            *place += 1;
            if !self.has_met(from) {
                let spans = self.traffic.incoming(from);
                if self.first == 0 || total_len(&spans) > self.most_skipped {
                    return Some((from, spans));
                }
            }
        }
    }

    /// Leaves a window of so many `groups`. Returns whether any group is still to come.
    #[inline(always)]
    fn next_window(&mut self, groups: usize) -> bool {
        self.first = if self.first == 0 { 1 } else { self.first + WINDOW };
        self.first.max(groups + 1) < self.link.nodes.len()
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
