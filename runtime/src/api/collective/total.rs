//! A member's part in an exact total.

use super::arguments::checked_call;
use crate::api::team::Team;
use crate::base::call::{Call, Kind};
use crate::engine::collective::{Float, Term, WHOLE, WHOLE_LEN, exact_digits};
use bytemuck::Pod;

/// A member's part of a total.
pub(super) struct Subtotal {
    pub call: Call,
    pub row: [i64; WHOLE_LEN],
}

impl Subtotal {
    #[track_caller]
    pub fn of<T: Term>(team: &Team, values: impl IntoIterator<Item = T>) -> Self {
        let row = exact_digits(values.into_iter().map(|term| term.value().into()));
        Self { call: checked_call::<i64>(team, Kind::ExactTotal, row.len(), 0), row }
    }

    pub fn rounded<F: Float + Pod>(&mut self) -> F {
        F::narrow(WHOLE.decode(&mut self.row, F::round))
    }
}
