//! Scatter, gather and exchange between groups: each pair has its own bytes.

use super::doubling::Doubling;
use super::link::{Link, Reading};
use crate::base::span::{Source, Span, total_len, unpack};
use crate::base::thresholds::ROUTED_BYTES;
use crate::base::wait::Wait;
use smallvec::SmallVec;

/// Groups that one group sends to at a time.
const WINDOW: usize = 32;

pub(crate) type Spans<'a, const WRITABLE: bool> = SmallVec<[Span<'a, WRITABLE>; 1]>;

/// What one group trades with each of the others. Both ends list the same blocks, in the same order.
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

    /// The one or two messages in which two groups trade `spans`. Two eager ones cost less than a rendezvous.
    fn messages<'s, 'a, const WRITABLE: bool>(
        &self,
        spans: &'s [Span<'a, WRITABLE>],
    ) -> impl Iterator<Item = &'s [Span<'a, WRITABLE>]> + use<'s, 'a, WRITABLE> {
        let (first, second) = spans.split_at(spans.len() / 2);
        let is_eager = |spans| self.is_eager(total_len(spans));
        let is_cut = !is_eager(spans) && is_eager(first) && is_eager(second);
        if is_cut { [Some(first), Some(second)] } else { [Some(spans), None] }.into_iter().flatten()
    }
}

/// Sends each group its bytes directly, a window of groups at a time.
pub(crate) struct Delivery<'a, T: ?Sized> {
    link: Link<'a>,
    traffic: &'a T,
    doubling: Doubling,
    /// Whether the first window is the partners in recursive doubling, who trade even empty messages
    /// unless the link is lean.
    meets_partners: bool,
    /// With other groups, traffic of up to this many bytes is left out.
    most_skipped: usize,
    /// How far off the first group of the window is, or 0 for the partners.
    first: usize,
}

impl<'a, T: Traffic + ?Sized> Delivery<'a, T> {
    #[inline(always)]
    pub fn of_all(link: Link<'a>, traffic: &'a T) -> Self {
        Self { link, traffic, doubling: link.doubling(), meets_partners: true, most_skipped: 0, first: 0 }
    }

    async fn run(mut self) {
        let (link, mut bulks) = (self.link, Vec::new());
        loop {
            let send =
                |to, spans: &[_]| bulks.extend(link.messages(spans).filter_map(|spans| link.send(to, spans)));
            let (groups, mut place) = (self.send_window(send), 0);
            while let Some((from, spans)) = self.next_landing(&mut place) {
                for spans in link.messages(&spans) {
                    bulks.extend(link.receive(from, spans).await);
                }
            }
            link.finish(bulks.drain(..)).await;
            if !self.next_window(groups) {
                return;
            }
        }
    }

    /// As [`Self::run`], without a future, for messages that are all eager. Does `meanwhile` while the first fly.
    #[inline(always)]
    pub fn block(self, wait: &impl Wait, meanwhile: impl FnOnce()) {
        self.doubling.specialise(
            #[inline(always)]
            |doubling| {
                let mut delivery = Self { doubling, ..self };
                let groups = delivery.block_window(wait, meanwhile);
                if delivery.next_window(groups) {
                    delivery.block_later_windows(wait);
                }
            },
        );
    }

    #[inline(never)]
    fn block_later_windows(mut self, wait: &impl Wait) {
        loop {
            let groups = self.block_window(wait, || ());
            if !self.next_window(groups) {
                return;
            }
        }
    }

    /// Returns how many groups the window has.
    #[inline(always)]
    fn block_window(&self, wait: &impl Wait, meanwhile: impl FnOnce()) -> usize {
        // A copy, so that the rest can stay in registers.
        let link = self.link;
        let (groups, mut place) = (
            self.send_window(
                #[inline(always)]
                |to, spans| link.send_eager(to, spans),
            ),
            0,
        );
        meanwhile();
        while let Some((from, spans)) = self.next_landing(&mut place) {
            let (spans, mut reading) = (&spans[..], Reading::default());
            let (len, read) = (total_len(spans), |payload: &[u8]| unpack(payload, spans));
            wait.until(
                #[inline(always)]
                || link.try_receive_eager(from, len, &mut reading, read),
            );
        }
        groups
    }

    /// Returns how many groups the window has.
    #[inline(always)]
    fn send_window(&self, mut send: impl FnMut(usize, &[Source<'a>])) -> usize {
        let mut place = 0;
        while let Some(to) = self.group_at(place, true) {
            if !self.has_met(to) {
                let spans = self.traffic.outgoing(to);
                if self.first == 0 || total_len(&spans) > self.most_skipped {
                    send(to, &spans);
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
        // The partners may have been all the others.
        self.first.max(groups + 1) < self.link.nodes.len()
    }

    /// The group at a place in the window, for sending or for reading.
    #[inline(always)]
    fn group_at(&self, place: usize, sends: bool) -> Option<usize> {
        let (me, groups, distance) = (self.link.group, self.link.nodes.len(), self.first + place);
        if self.first == 0 {
            return self.doubling.partner(me, place);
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
            && self.doubling.partners(self.link.group).any(|near| near == group)
    }
}
