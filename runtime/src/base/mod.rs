//! What all layers stand on: placement, waiting, settings, errors, bytes and atomics.

pub(crate) mod boxed;
pub(crate) mod cache;
pub(crate) mod call;
pub(crate) mod config;
pub(crate) mod dense;
pub(crate) mod element;
pub(crate) mod envelope;
pub(crate) mod error;
pub(crate) mod launch;
pub(crate) mod line;
pub(crate) mod observe;
pub(crate) mod placement;
pub(crate) mod span;
pub(crate) mod sync;
pub(crate) mod thresholds;
pub(crate) mod wait;
