//! How far the one-sided accesses to one node have got.

use super::record::Confirm;

/// Bytes of accesses to one node over one lane.
#[derive(Default)]
pub(super) struct Ledger {
    pub issued: u64,
    pub asked: u64,
    pub confirmed: u64,
    /// In the lane's list of nodes with unconfirmed accesses, while it is one.
    pub place: usize,
}

pub(super) fn ask(ledger: &mut Ledger, lane: usize, from: usize) -> Confirm {
    ledger.asked = ledger.issued;
    Confirm { bytes: ledger.issued, rank: from as u32, lane: lane as u16, is_answer: 0 }
}
