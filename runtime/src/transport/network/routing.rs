//! Short blocks for many groups, passed from partner to partner so that they take fewer messages.

use super::link::Link;
use super::record::take;
use crate::base::span::Source;
use bytemuck::{Pod, Zeroable};

/// The destination of a parcel that is copied to every group.
const EVERYONE: u32 = u32::MAX;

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
        let sending = self.send(partner, &[Source::of(&leaving)]);
        if trade {
            staying.extend(self.receive_any(partner).await);
        }
        self.finish(sending).await;
        *held = staying;
    }
}
