//! Who is in a team, and what each member has to work with.

mod local_team;
mod member;
mod roster;

pub(crate) use local_team::{LocalTeam, Registry};
pub(crate) use member::{Member, View};
pub(crate) use roster::{Grouping, Roster};
