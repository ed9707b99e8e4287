//! The engine: who is in a team, the algorithms of collectives, matching, requests, and progress.

mod access;
mod actor;
mod closing;
pub(crate) mod collective;
mod handle;
mod handler;
mod helper;
mod keeper;
#[cfg(all(test, loom))]
mod loom_tests;
mod mailbox;
mod matching;
pub(crate) mod membership;
mod parked;
mod pending;
mod request;
mod request_set;
mod runtime;
mod scope;
mod server;
mod subscription;
mod turns;
mod watcher;

pub(crate) use access::{post_signal, quiet, send_access, signal_for, start_quiet};
pub(crate) use actor::Actor;
pub(crate) use closing::{close_block, is_error};
pub use handle::Handle;
pub(crate) use handle::{Shareable, Unconfined, Uncounted, shareable};
pub(crate) use handler::{Service, as_handler};
pub(crate) use helper::help;
pub(crate) use keeper::{Keeper, Started};
pub(crate) use mailbox::Query;
pub use mailbox::{ReceiveError, Status};
pub(crate) use matching::unread;
pub(crate) use pending::{AWAITS_ROOM, Pending};
pub use request::Request;
pub use request_set::RequestSet;
pub(crate) use runtime::{Address, Runtime};
pub use scope::Scope;
pub(crate) use scope::in_scope;
pub(crate) use server::Server;
pub(crate) use subscription::Subscription;
pub(crate) use turns::{Dispenser, Receipt};
