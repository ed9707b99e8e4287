//! A team's members, laid out in rows and columns.

use super::team::Team;

/// A team in rows and columns, filled row by row. See [`Team::grid`].
#[derive(Clone)]
pub struct Grid {
    pub(super) row: Team,
    pub(super) column: Team,
}

impl Grid {
    /// The members in this image's row. Its rank there is its column. Not collective.
    pub fn row(&self) -> &Team {
        &self.row
    }

    /// The members in this image's column. Its rank there is its row. Not collective.
    pub fn column(&self) -> &Team {
        &self.column
    }

    /// How many rows and columns there are. Not collective.
    pub fn shape(&self) -> (usize, usize) {
        (self.column.size(), self.row.size())
    }

    /// This image's row and column. Not collective.
    pub fn position(&self) -> (usize, usize) {
        (self.column.rank(), self.row.rank())
    }

    /// The rank, in the whole team, that lies so many rows `down` and columns to the `right`.
    ///
    /// `None` past an edge. Not collective.
    pub fn neighbour(&self, down: isize, right: isize) -> Option<usize> {
        let step = |along: &Team, by| along.rank().checked_add_signed(by).filter(|&to| to < along.size());
        Some(step(&self.column, down)? * self.row.size() + step(&self.row, right)?)
    }

    /// As [`Self::neighbour`], on a grid whose opposite edges meet. Not collective.
    pub fn wrapping_neighbour(&self, down: isize, right: isize) -> usize {
        let step = |along: &Team, by: isize| {
            (along.rank() + by.rem_euclid(along.size() as isize) as usize) % along.size()
        };
        step(&self.column, down) * self.row.size() + step(&self.row, right)
    }
}
