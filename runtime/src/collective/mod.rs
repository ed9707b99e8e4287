//! The collectives whose blocks have one length, in their blocking forms.

mod blocks;
mod crossing;
mod exact;
mod methods;
mod moves;
mod nonblocking;
mod operation;
mod operator;
mod posted;
mod reduce;
mod scan;
mod shared_value;
mod uneven;

pub(crate) use blocks::even_share;
pub use exact::{ExactSum, Term};
pub(crate) use operation::{Buffers, Operation};
pub use operator::{BitAnd, BitOr, BitXor, Located, Max, Min, Operator, Product, Sum};
pub(crate) use operator::{Erased, NO_OPERATOR};
pub use uneven::{Destination, Pieces};

use crate::call::Kind;
use crate::team::Team;
use bytemuck::Pod;
use operation::Buffers::{Apart, InPlace};

/// Collectives. Blocks are of one length, and in rank order. A buffer that only the root uses is
/// ignored elsewhere, and may be empty there.
impl Team {
    /// Copies the root's `source` to every member's `destination`, the root's too. Collective.
    #[track_caller]
    pub fn broadcast<T: Pod>(&self, source: &[T], destination: &mut [T], root: usize) {
        Operation::new(self, Kind::Broadcast, Apart(source, destination), root)
            .block(self, NO_OPERATOR.as_ref());
    }

    /// Copies the root's `buffer` to every other member's. Collective.
    #[track_caller]
    pub fn broadcast_in_place<T: Pod>(&self, buffer: &mut [T], root: usize) {
        Operation::new(self, Kind::Broadcast, InPlace(buffer), root).block(self, NO_OPERATOR.as_ref());
    }

    /// Copies block `i` of the root's `source` to member `i`'s `destination`. Collective.
    #[track_caller]
    pub fn scatter<T: Pod>(&self, source: &[T], destination: &mut [T], root: usize) {
        Operation::new(self, Kind::Scatter, Apart(source, destination), root)
            .block(self, NO_OPERATOR.as_ref());
    }

    /// As [`Self::scatter`]. The root's `buffer` holds all blocks, and is left as it is. Collective.
    #[track_caller]
    pub fn scatter_in_place<T: Pod>(&self, buffer: &mut [T], root: usize) {
        Operation::new(self, Kind::Scatter, InPlace(buffer), root).block(self, NO_OPERATOR.as_ref());
    }

    /// Copies member `i`'s `source` to block `i` of the root's `destination`. Collective.
    #[track_caller]
    pub fn gather<T: Pod>(&self, source: &[T], destination: &mut [T], root: usize) {
        Operation::new(self, Kind::Gather, Apart(source, destination), root)
            .block(self, NO_OPERATOR.as_ref());
    }

    /// As [`Self::gather`]. The root's `buffer` holds all blocks, its own already. Collective.
    #[track_caller]
    pub fn gather_in_place<T: Pod>(&self, buffer: &mut [T], root: usize) {
        Operation::new(self, Kind::Gather, InPlace(buffer), root).block(self, NO_OPERATOR.as_ref());
    }

    /// Copies member `i`'s `source` to block `i` of every member's `destination`. Collective.
    #[track_caller]
    pub fn gather_all<T: Pod>(&self, source: &[T], destination: &mut [T]) {
        Operation::new(self, Kind::GatherAll, Apart(source, destination), 0)
            .block(self, NO_OPERATOR.as_ref());
    }

    /// As [`Self::gather_all`]. Each `buffer` holds all blocks, its member's already. Collective.
    #[track_caller]
    pub fn gather_all_in_place<T: Pod>(&self, buffer: &mut [T]) {
        Operation::new(self, Kind::GatherAll, InPlace(buffer), 0).block(self, NO_OPERATOR.as_ref());
    }

    /// Copies block `j` of member `i`'s `source` to block `i` of member `j`'s `destination`. Collective.
    #[track_caller]
    pub fn exchange<T: Pod>(&self, source: &[T], destination: &mut [T]) {
        Operation::new(self, Kind::Exchange, Apart(source, destination), 0).block(self, NO_OPERATOR.as_ref());
    }

    /// As [`Self::exchange`], from and into `buffer`. A large one is copied first. Collective.
    #[track_caller]
    pub fn exchange_in_place<T: Pod>(&self, buffer: &mut [T]) {
        Operation::new(self, Kind::Exchange, InPlace(buffer), 0).block(self, NO_OPERATOR.as_ref());
    }

    /// Combines all members' `source`, element by element, into the root's `destination`. Collective.
    ///
    /// The result has the same bits on every run with these nodes, threads per node and length.
    #[track_caller]
    pub fn reduce<T: Pod>(
        &self,
        source: &[T],
        destination: &mut [T],
        operator: impl Operator<T>,
        root: usize,
    ) {
        self.reduce_by(Kind::Reduce, Apart(source, destination), operator, root);
    }

    /// As [`Self::reduce`], from every `buffer` into the root's. Collective.
    #[track_caller]
    pub fn reduce_in_place<T: Pod>(&self, buffer: &mut [T], operator: impl Operator<T>, root: usize) {
        self.reduce_by(Kind::Reduce, InPlace(buffer), operator, root);
    }

    /// As [`Self::reduce`], into every member's `destination`. All get the same bits. Collective.
    #[track_caller]
    pub fn reduce_all<T: Pod>(&self, source: &[T], destination: &mut [T], operator: impl Operator<T>) {
        self.reduce_by(Kind::ReduceAll, Apart(source, destination), operator, 0);
    }

    /// As [`Self::reduce_all`], from and into `buffer`. Collective.
    #[track_caller]
    pub fn reduce_all_in_place<T: Pod>(&self, buffer: &mut [T], operator: impl Operator<T>) {
        self.reduce_by(Kind::ReduceAll, InPlace(buffer), operator, 0);
    }

    /// As [`Self::reduce_all`], but each member's `destination` gets only its block of the result. Collective.
    ///
    /// If the team's size does not divide the length of `source`, the first blocks are one element longer.
    #[track_caller]
    pub fn reduce_scatter<T: Pod>(&self, source: &[T], destination: &mut [T], operator: impl Operator<T>) {
        self.reduce_by(Kind::ReduceScatter, Apart(source, destination), operator, 0);
    }

    /// As [`Self::reduce_scatter`]. Only the member's own block of `buffer` changes. Collective.
    #[track_caller]
    pub fn reduce_scatter_in_place<T: Pod>(&self, buffer: &mut [T], operator: impl Operator<T>) {
        self.reduce_by(Kind::ReduceScatter, InPlace(buffer), operator, 0);
    }

    /// Combines the `source` of members `0..=i`, element by element, into member `i`'s `destination`. Collective.
    #[track_caller]
    pub fn scan<T: Pod>(&self, source: &[T], destination: &mut [T], operator: impl Operator<T>) {
        self.reduce_by(Kind::Scan, Apart(source, destination), operator, 0);
    }

    /// As [`Self::scan`], from and into `buffer`. Collective.
    #[track_caller]
    pub fn scan_in_place<T: Pod>(&self, buffer: &mut [T], operator: impl Operator<T>) {
        self.reduce_by(Kind::Scan, InPlace(buffer), operator, 0);
    }

    /// As [`Self::scan`], over members `0..i`. The first member's `destination` is filled with `identity`. Collective.
    #[track_caller]
    pub fn exclusive_scan<T: Pod>(
        &self,
        source: &[T],
        destination: &mut [T],
        operator: impl Operator<T>,
        identity: T,
    ) {
        Operation::new(self, Kind::ExclusiveScan, Apart(source, destination), 0)
            .by(&operator)
            .block(self, Some(&Erased::with_identity(operator, Some(identity))));
    }

    /// As [`Self::exclusive_scan`], from and into `buffer`. Collective.
    #[track_caller]
    pub fn exclusive_scan_in_place<T: Pod>(&self, buffer: &mut [T], operator: impl Operator<T>, identity: T) {
        Operation::new(self, Kind::ExclusiveScan, InPlace(buffer), 0)
            .by(&operator)
            .block(self, Some(&Erased::with_identity(operator, Some(identity))));
    }

    #[track_caller]
    #[inline(always)]
    fn reduce_by<T: Pod>(
        &self,
        kind: Kind,
        buffers: Buffers<'_, T>,
        operator: impl Operator<T>,
        root: usize,
    ) {
        Operation::new(self, kind, buffers, root).by(&operator).block(self, Some(&Erased::new(operator)));
    }
}
