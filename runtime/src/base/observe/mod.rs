//! Records each image's calls, for `--profile` and `--trace`.

mod call;
mod findings;
mod observer;
mod summary;
mod timeline;

pub(crate) use findings::{Findings, check_trace_file};
pub(crate) use observer::{Observation, Observer};
