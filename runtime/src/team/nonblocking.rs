//! What the non-blocking forms of calls are made on.

use super::{Messenger, Team};
use crate::progress::Scope;

/// Starts calls without waiting for them. See [`Team::start`] and [`Messenger::start`].
///
/// Collectives match across members in the order that they were started, and match blocking ones
/// too. Any number of calls may be outstanding. Starting one never waits for another image.
pub struct Nonblocking<'on, 'scope, 'env, On = Team> {
    pub(crate) on: &'on On,
    pub(crate) scope: &'scope Scope<'scope, 'env>,
}

impl<'on, 'scope, 'env, On: AsRef<Messenger>> Nonblocking<'on, 'scope, 'env, On> {
    #[inline]
    pub(crate) fn new(on: &'on On, scope: &'scope Scope<'scope, 'env>) -> Self {
        scope.check_owner(&on.as_ref().actor);
        Self { on, scope }
    }
}

impl<On> Clone for Nonblocking<'_, '_, '_, On> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<On> Copy for Nonblocking<'_, '_, '_, On> {}
