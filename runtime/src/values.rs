//! Collectives on one value, which return their result.

use crate::collective::Operator;
use crate::team::Team;
use bytemuck::Pod;
use std::slice::{from_mut, from_ref};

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
