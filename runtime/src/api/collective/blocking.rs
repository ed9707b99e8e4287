//! Barriers, and the collectives whose blocks have one length, in their blocking forms.

use super::arguments::Buffers;
use super::arguments::Buffers::{Apart, InPlace};
use super::phase::{BarrierId, MISMATCHED, Mismatch, NOBODY_NAMED, Phase, merge, tally_of, verdict};
use super::total::Subtotal;
use crate::api::team::Team;
use crate::base::call::Kind;
use crate::base::line::SourceLine;
use crate::engine::collective::{Erased, NO_OPERATOR, Operation, Operator, Sum, Term};
use crate::engine::quiet;
use bytemuck::Pod;
use std::slice::{from_mut, from_ref};
use std::sync::atomic::Ordering::Relaxed;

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

    /// The sum of all members' `values`, as [`ExactSum`](crate::ExactSum) adds. Collective.
    ///
    /// Its bits are the same however the values are spread over the members, and however many those are.
    ///
    /// ```
    /// # parweave::Config::default().threads_per_node(2).run(|image| {
    /// let mine = [vec![1e100, 1.0], vec![-1e100]][image.rank()].clone();
    /// assert_eq!(image.world().exact_total(&mine), 1.0);
    /// assert_eq!(image.world().exact_total(mine.iter().map(|x| 3.0 * x)), 3.0);
    /// # }).unwrap();
    /// ```
    #[track_caller]
    pub fn exact_total<T: Term>(&self, values: impl IntoIterator<Item = T>) -> T::Float {
        let mut subtotal = Subtotal::of(self, values);
        Operation::unchecked(subtotal.call, &mut subtotal.row).block(self, Some(&Erased::<i64, _>::new(Sum)));
        subtotal.rounded()
    }
}

/// Collectives on one value. Each matches its plain form on a slice of one element.
impl Team {
    /// The root's `value`, on every member. Collective.
    #[track_caller]
    pub fn broadcast_value<T: Pod>(&self, mut value: T, root: usize) -> T {
        self.broadcast_in_place(from_mut(&mut value), root);
        value
    }

    /// Every member's `value`, in rank order, on every member. Collective.
    #[track_caller]
    pub fn gather_all_value<T: Pod>(&self, value: T) -> Vec<T> {
        let mut all = vec![value; self.size()];
        self.gather_all(from_ref(&value), &mut all);
        all
    }

    /// All members' `value` combined, on every member. Collective.
    ///
    /// ```
    /// # use parweave::{Max, Sum};
    /// # parweave::Config::default().threads_per_node(3).run(|image| {
    /// let (world, mine) = (image.world(), [5, 9, 2][image.rank()]);
    /// assert_eq!(world.reduce_all_value(mine, Max), 9);
    /// assert_eq!(world.scan_value(mine, Sum), [5, 14, 16][image.rank()]);
    /// assert_eq!(world.exclusive_scan_value(mine, Sum, 0), [0, 5, 14][image.rank()]);
    /// assert_eq!(world.broadcast_value(mine, 2), 2);
    /// assert_eq!(world.gather_all_value(mine), [5, 9, 2]);
    /// # }).unwrap();
    /// ```
    #[track_caller]
    pub fn reduce_all_value<T: Pod>(&self, mut value: T, operator: impl Operator<T>) -> T {
        self.reduce_all_in_place(from_mut(&mut value), operator);
        value
    }

    /// The `value` of members `0..=i` combined, on member `i`. Collective.
    #[track_caller]
    pub fn scan_value<T: Pod>(&self, mut value: T, operator: impl Operator<T>) -> T {
        self.scan_in_place(from_mut(&mut value), operator);
        value
    }

    /// As [`Self::scan_value`], over members `0..i`. The first member gets `identity`. Collective.
    #[track_caller]
    pub fn exclusive_scan_value<T: Pod>(&self, mut value: T, operator: impl Operator<T>, identity: T) -> T {
        self.exclusive_scan_in_place(from_mut(&mut value), operator, identity);
        value
    }
}

/// Barriers.
impl Team {
    /// Returns once every member has called it. Collective.
    ///
    /// All that a member did before the call is visible to every member after it, its puts and
    /// atomics too. The other barriers leave those on their way, unless a quiet comes first.
    #[track_caller]
    pub fn barrier(&self) {
        let barrier = Operation::bare(self, Kind::Barrier);
        quiet(&self.actor, &barrier.call);
        barrier.block(self, NO_OPERATOR.as_ref());
    }

    /// The first half of a split-phase barrier. Collective, and never blocks.
    ///
    /// Until the phase has been waited for, this image makes no other collective call on the team.
    ///
    /// ```
    /// # use parweave::BarrierId::Named;
    /// # parweave::Config::default().threads_per_node(2).run(|image| {
    /// let phase = image.world().notify(Named(7));
    /// // Work that does not depend on the others goes here.
    /// phase.wait(Named(7)).expect("all images are in step 7");
    /// assert_eq!(image.world().consensus(), Some(7));
    /// # }).unwrap();
    /// ```
    #[track_caller]
    pub fn notify(&self, id: BarrierId) -> Phase<'_> {
        Phase::notify(self, id)
    }

    /// [`Self::notify`] and [`Phase::wait`] in one, and it matches those on other members. Collective.
    ///
    /// # Errors
    /// As [`Phase::wait`].
    #[track_caller]
    pub fn named_barrier(&self, id: BarrierId) -> Result<(), Mismatch> {
        let (call, mut tally) = (Operation::bare(self, Kind::NamedBarrier).call, [tally_of(id)]);
        Operation::unchecked(call, &mut tally).block(self, Some(&Erased::new(merge)));
        self.own.phase.tally.store(tally[0], Relaxed);
        verdict(&self.own.phase, id)
    }

    /// The name that the latest phase agreed on. `None` if nobody gave one, or after a mismatch.
    ///
    /// Not collective. Ends the job if a phase is open.
    #[track_caller]
    pub fn consensus(&self) -> Option<u32> {
        self.own.check_between_phases(&format_args!("consensus at {}", SourceLine::caller()));
        let tally = self.own.phase.tally.load(Relaxed);
        (tally != NOBODY_NAMED && tally != MISMATCHED).then_some(tally as u32)
    }
}
