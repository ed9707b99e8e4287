//! Who is in a team, and what each member has to work with.

mod charter;
mod member;
mod roster;

pub(crate) use charter::{Charter, Registry};
pub(crate) use member::{Member, Who};
pub(crate) use roster::{Parties, Roster};
