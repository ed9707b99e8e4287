//! Scatter, gather and exchange between groups: each pair has its own bytes.

use super::frame::take;
use super::link::Link;
use crate::base::span::{Source, Span, total_len, unpack};
use crate::base::thresholds::ROUTED_BYTES;
use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;

/// Groups that one group sends to at a time.
const WINDOW: usize = 32;
/// The destination of a parcel that is copied to every group.
const EVERYONE: u32 = u32::MAX;

pub(crate) type Spans<'a, const WRITABLE: bool> = SmallVec<[Span<'a, WRITABLE>; 4]>;

/// What one group trades with each of the others. Both ends list the bytes in the same order.
pub(crate) trait Traffic {
    fn outgoing(&self, to: usize) -> Spans<'_, false>;
    fn incoming(&self, from: usize) -> Spans<'_, true>;
}

/// Comes before bytes that are routed.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Label {
    from: u32,
    to: u32,
    len: u64,
}

/// Takes a parcel's label and bytes off the front of `parcels`.
fn take_parcel<'a>(parcels: &mut &'a [u8]) -> Option<(Label, &'a [u8])> {
    let label: Label = take(parcels)?;
    Some((label, parcels.split_off(..usize::try_from(label.len).ok()?)?))
}

fn put_parcel(parcels: &mut Vec<u8>, label: Label, bytes: &[u8]) {
    parcels.extend_from_slice(bytemuck::bytes_of(&label));
    parcels.extend_from_slice(bytes);
}

impl Link<'_> {
    /// If it `is_copied`, each group sends the same bytes to all. No two trade more than `most_bytes`.
    /// All groups give the same for both.
    pub async fn deliver(&self, traffic: &dyn Traffic, is_copied: bool, most_bytes: usize) {
        if self.nodes.len() <= 3 || most_bytes > ROUTED_BYTES {
            return self.send_directly(traffic).await;
        }
        let leave =
            |to, parcel: &mut Vec<u8>| traffic.outgoing(to).iter().for_each(|span| span.append_to(parcel));
        let land = |from, parcel: &[u8]| {
            let spans = traffic.incoming(from);
            (total_len(&spans) == parcel.len()).then(|| unpack(parcel, &spans))
        };
        Self { is_lean: false, ..*self }.route(is_copied, leave, land).await;
    }

    async fn send_directly(&self, traffic: &dyn Traffic) {
        let partners = self.doubling().partners(self.group);
        let mut bulks = Vec::new();
        for to in partners.clone() {
            bulks.extend(self.send(to, &traffic.outgoing(to)).await);
        }
        for from in partners.clone() {
            bulks.extend(self.receive(from, &traffic.incoming(from)).await);
        }
        self.finish(bulks).await;
        self.deliver_some(traffic, |group, len| len != 0 && !partners.clone().any(|near| near == group))
            .await;
    }

    /// Moves the traffic that is `wanted`, given the other group and the length. Both ends must agree on that.
    ///
    /// Groups without any take no part, and so compare no calls.
    pub async fn deliver_some(&self, traffic: &dyn Traffic, wanted: impl Fn(usize, usize) -> bool) {
        let (groups, mut bulks) = (self.nodes.len(), Vec::new());
        // Everyone starts at a different group, so that none is swamped.
        for first in (1..groups).step_by(WINDOW) {
            let distances = first..groups.min(first + WINDOW);
            for to in distances.clone().map(|distance| (self.group + distance) % groups) {
                let spans = traffic.outgoing(to);
                if wanted(to, total_len(&spans)) {
                    bulks.extend(self.send(to, &spans).await);
                }
            }
            for from in distances.map(|distance| (self.group + groups - distance) % groups) {
                let spans = traffic.incoming(from);
                if wanted(from, total_len(&spans)) {
                    bulks.extend(self.receive(from, &spans).await);
                }
            }
            self.finish(bulks.drain(..)).await;
        }
    }

    /// Passes parcels from partner to partner, each round nearer their group.
    ///
    /// `leave` appends the parcel for a group. `land` takes each that is not empty, and gives `None` if it
    /// is malformed.
    pub async fn route(
        &self,
        is_copied: bool,
        leave: impl Fn(usize, &mut Vec<u8>),
        mut land: impl FnMut(usize, &[u8]) -> Option<()>,
    ) {
        let (doubling, me) = (self.doubling(), self.group);
        let (mut held, mut parcel) = (Vec::new(), Vec::new());
        let others = (0..self.nodes.len()).filter(|&group| group != me);
        for to in others.take(if is_copied { 1 } else { usize::MAX }) {
            parcel.clear();
            leave(to, &mut parcel);
            let to = if is_copied { EVERYONE } else { to as u32 };
            if !parcel.is_empty() {
                put_parcel(&mut held, Label { from: me as u32, to, len: parcel.len() as u64 }, &parcel);
            }
        }

        if let Some(proxy) = doubling.proxy_of(me) {
            self.pass_on(proxy, &mut held, |_| true, false).await;
            held = self.receive_any(proxy).await;
        } else {
            if let Some(extra) = doubling.extra_of(me) {
                held.extend(self.receive_any(extra).await);
            }
            for bit in 0..doubling.rounds {
                let other = doubling.group_at(doubling.position(me) ^ 1 << bit);
                let crosses = |to| (doubling.position(to) ^ doubling.position(me)) >> bit & 1 == 1;
                self.pass_on(other, &mut held, crosses, true).await;
            }
            if let Some(extra) = doubling.extra_of(me) {
                self.pass_on(extra, &mut held, |to| to == extra, false).await;
            }
        }

        let mut parcels = &held[..];
        while let Some((label, bytes)) = take_parcel(&mut parcels) {
            let from = label.from as usize;
            if from != me && (from >= self.nodes.len() || land(from, bytes).is_none()) {
                return self.reject(from % self.nodes.len()).await;
            }
        }
    }

    /// Sends a partner the parcels that `leave`, and with `trade`, takes in its parcels.
    async fn pass_on(&self, partner: usize, held: &mut Vec<u8>, leave: impl Fn(usize) -> bool, trade: bool) {
        let (mut leaving, mut staying) = (Vec::new(), Vec::new());
        let mut parcels = &held[..];
        while !parcels.is_empty() {
            let Some((label, bytes)) = take_parcel(&mut parcels) else { return self.reject(partner).await };
            let leaves = label.to == EVERYONE || leave(label.to as usize);
            if leaves {
                put_parcel(&mut leaving, label, bytes);
            }
            if label.to == EVERYONE || !leaves {
                put_parcel(&mut staying, label, bytes);
            }
        }
        let sending = self.send(partner, &[Source::of(&leaving)]).await;
        if trade {
            staying.extend(self.receive_any(partner).await);
        }
        self.finish(sending).await;
        *held = staying;
    }
}
