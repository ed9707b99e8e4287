//! The settings of a job, as a value.

use super::pin::Pin;
use std::path::PathBuf;
use std::time::Duration;

/// The settings of a job.
///
/// Build one with its methods, read one with [`Config::from_env`], or flatten one into a clap
/// parser, which then takes every setting as a flag or else as a `PARWEAVE_*` variable:
///
/// ```
/// use clap::Parser;
///
/// #[derive(Parser)]
/// struct Arguments {
///     #[command(flatten)]
///     config: parweave::Config,
/// }
///
/// let arguments = Arguments::parse_from(["solver", "--threads-per-node", "4"]);
/// assert!(arguments.config.variables().contains(&("PARWEAVE_THREADS_PER_NODE", "4".to_owned())));
/// ```
///
/// A value past its limit is refused when the job starts. All nodes of a job must have the same
/// settings, except for the thread count and the CPUs in a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    /// No count means one image for each core, and a single count holds for every node.
    pub(super) threads_per_node: Vec<usize>,
    pub(crate) cores_per_image: usize,
    pub(crate) pin: Pin,
    pub(crate) stall_timeout: Option<Duration>,
    pub(crate) stack_size: usize,
    pub(crate) flat: bool,
    pub(crate) show_placement: bool,
    pub(crate) profile: bool,
    pub(crate) trace: Option<PathBuf>,
}

impl Default for Config {
    /// The defaults, whatever the environment holds. Not collective.
    fn default() -> Self {
        Self {
            threads_per_node: Vec::new(),
            cores_per_image: 1,
            pin: Pin::Compact,
            stall_timeout: None,
            stack_size: 8 << 20,
            flat: false,
            show_placement: false,
            profile: false,
            trace: None,
        }
    }
}
