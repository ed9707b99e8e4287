//! One copy of the code of a reduction, for a caller that offers every operator on every type.

use crate::api::collective::Buffers;
use crate::api::team::Team;
use crate::base::call::Kind;
use crate::base::span::{Combine, Operands};
use crate::engine::collective::{Erased, Operation, Operator};
use bytemuck::Pod;

struct Dynamic<'a>(&'a dyn Combine);

impl Combine for Dynamic<'_> {
    #[inline(always)]
    fn combine(&self, result: &mut [u8], operands: Operands<'_>) {
        self.0.combine(result, operands);
    }
}

/// [`Team::reduce_all`], or its in-place form if there is no `source`. Collective.
///
/// Only the loop that combines elements is compiled for each type and operator.
#[track_caller]
pub fn reduce_all<T: Pod>(
    team: &Team,
    source: Option<&[T]>,
    destination: &mut [T],
    operator: impl Operator<T>,
) {
    let buffers = match source {
        Some(source) => Buffers::Apart(source, destination),
        None => Buffers::InPlace(destination),
    };
    let mut operation = Operation::new(team, Kind::ReduceAll, buffers, 0).by(&operator);
    run(team, &mut operation, &Erased::new(operator));
}

#[inline(never)]
fn run(team: &Team, operation: &mut Operation<'_>, operator: &dyn Combine) {
    // As constants, these let the compiler drop the code of the other kinds of call.
    (operation.call.shape.kind, operation.call.shape.root) = (Kind::ReduceAll, 0);
    operation.block(team, Some(&Dynamic(operator)));
}
