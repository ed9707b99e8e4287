//! A team's members, laid out in rows and columns.

use crate::call::Site;
use crate::team::Team;

/// A team in rows and columns, filled row by row. See [`Team::grid`].
#[derive(Clone)]
pub struct Grid {
    row: Team,
    column: Team,
}

/// Grids.
impl Team {
    /// Lays the members out in `rows` and `columns`. Collective.
    ///
    /// A `None` is worked out from the team's size. With two, the grid is as square as it can be, and no
    /// wider than it is tall. Ends the job unless the members fill the grid, and agree on its shape.
    ///
    /// ```
    /// # parweave::Config::default().threads_per_node(6).run(|image| {
    /// let grid = image.world().grid(None, None);
    /// assert_eq!(grid.shape(), (3, 2));
    /// assert_eq!(grid.neighbour(-1, 0), image.rank().checked_sub(2));
    /// grid.row().barrier();
    /// # }).unwrap();
    /// ```
    #[track_caller]
    pub fn grid(&self, rows: impl Into<Option<usize>>, columns: impl Into<Option<usize>>) -> Grid {
        let _observation = self.actor.observe("grid", 0);
        let (size, rows, call) = (self.size(), rows.into(), Site::of("grid"));
        let squarest = || (1..=size.isqrt()).rfind(|columns| size.is_multiple_of(*columns));
        let columns =
            columns.into().or_else(|| rows.map_or_else(squarest, |rows| size.checked_div(rows))).unwrap_or(0);
        let rows = rows.or(size.checked_div(columns)).unwrap_or(0);
        if rows.checked_mul(columns) != Some(size) {
            self.actor.misuse(&call, format_args!("a team of {size} does not fill {rows} rows of {columns}"));
        }
        let mut extremes = [columns, !columns];
        self.plain().reduce_all_in_place(&mut extremes, crate::collective::Max);
        let (most, least) = (extremes[0], !extremes[1]);
        if most != least {
            self.actor
                .misuse(&call, format_args!("some images ask for {least} columns, and some for {most}"));
        }
        Grid { row: self.split(self.rank() / columns, 0), column: self.split(self.rank() % columns, 0) }
    }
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
