//! Dividing a range of indices among a team.

use crate::collective::even_share;
use crate::team::Messenger;
use std::ops::Range;

impl Messenger {
    /// This member's block of `0..total`. Not collective.
    ///
    /// Blocks lie in rank order, and the first `total % size` are one longer than the rest, as in
    /// [`Team::allocate_blocks`](crate::Team::allocate_blocks) and
    /// [`Team::reduce_scatter`](crate::Team::reduce_scatter).
    ///
    /// ```
    /// # parweave::Config::default().threads_per_node(3).run(|image| {
    /// assert_eq!(image.world().share(7), [0..3, 3..5, 5..7][image.rank()]);
    /// assert_eq!(image.world().share(1), [0..1, 1..1, 1..1][image.rank()]);
    /// # }).unwrap();
    /// ```
    pub fn share(&self, total: usize) -> Range<usize> {
        even_share(total, self.rank(), self.size())
    }
}
