//! The settings of a job, as a value, as flags and as variables.

mod declared;
mod misspelt;
mod pin;
mod settings;
#[cfg(test)]
mod tests;
mod values;

use std::path::PathBuf;
use std::time::Duration;

pub(crate) use misspelt::misspelt_variables;
pub use pin::Pin;
pub use settings::Config;
pub(crate) use values::{MAX_CPUS, MAX_IMAGES};

use crate::base::error::{Error, ErrorKind};
use declared::{Agreement, SETTINGS};

impl Config {
    /// The defaults, overridden by the `PARWEAVE_*` variables. An empty variable counts as unset.
    /// Not collective.
    ///
    /// # Errors
    ///
    /// If a variable is malformed or past its limit.
    pub fn from_env() -> Result<Self, Error> {
        let mut config = Self::default();
        for setting in SETTINGS {
            if let Some(text) = std::env::var_os(setting.variable) {
                let text = text.to_string_lossy();
                setting.apply(&mut config, &text).map_err(|why| {
                    Error::new(ErrorKind::Setting, format!("{}={text}: {why}", setting.variable))
                })?;
            }
        }
        Ok(config)
    }

    /// Every setting as a variable's name and value. In a process that is given them,
    /// [`Config::from_env`] returns this configuration. Not collective.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        SETTINGS.iter().map(|setting| (setting.variable, (setting.show)(self))).collect()
    }

    /// Sets how many images this node hosts, up to 4096. The default is one for each core that the
    /// node may use. Not collective.
    #[must_use]
    pub fn threads_per_node(self, threads: usize) -> Self {
        Self { threads_per_node: vec![threads], ..self }
    }

    /// Sets how many images each node hosts, in node order. A single count holds for every node.
    /// Not collective.
    #[must_use]
    pub fn threads_by_node(self, threads: impl IntoIterator<Item = usize>) -> Self {
        Self { threads_per_node: threads.into_iter().collect(), ..self }
    }

    /// Sets how many cores each image gets, for itself and its workers. The default is 1.
    /// Not collective.
    #[must_use]
    pub fn cores_per_image(self, cores_per_image: usize) -> Self {
        Self { cores_per_image, ..self }
    }

    /// Sets where images run. The default is [`Pin::Compact`]. Not collective.
    #[must_use]
    pub fn pin(self, pin: Pin) -> Self {
        Self { pin, ..self }
    }

    /// Ends the job once some images have waited, and none has computed, for this long. By default a
    /// stall is only reported. Not collective.
    #[must_use]
    pub fn stall_timeout(self, timeout: Duration) -> Self {
        Self { stall_timeout: Some(timeout), ..self }
    }

    /// Sets the size of each image's stack, in bytes. The default is 8 MiB. Not collective.
    #[must_use]
    pub fn stack_size(self, stack_size: usize) -> Self {
        Self { stack_size, ..self }
    }

    /// Turns the hierarchy off: in collectives every image goes through MPI as if it were a node
    /// of its own. For comparison only. Not collective.
    #[must_use]
    pub fn flat(self, flat: bool) -> Self {
        Self { flat, ..self }
    }

    /// Makes each node print where its images run, as the kernel reports it. Not collective.
    #[must_use]
    pub fn show_placement(self, show_placement: bool) -> Self {
        Self { show_placement, ..self }
    }

    /// Prints where the job's time went, at its end. Not collective.
    #[must_use]
    pub fn profile(self, profile: bool) -> Self {
        Self { profile, ..self }
    }

    /// Makes the first node write a timeline of all images' calls, for Perfetto. Not collective.
    #[must_use]
    pub fn trace(self, file: impl Into<PathBuf>) -> Self {
        Self { trace: Some(file.into()), ..self }
    }

    /// The number of nodes, if the thread counts are given node by node. Not collective.
    pub fn listed_nodes(&self) -> Option<usize> {
        Some(self.threads_per_node.len()).filter(|&counts| counts > 1)
    }

    /// Whether calls are recorded.
    pub(crate) fn is_observed(&self) -> bool {
        self.profile || self.trace.is_some()
    }

    /// How many images are asked for on `node` of `nodes`; `None` leaves that to placement.
    pub(crate) fn images_on(&self, node: usize, nodes: usize) -> Result<Option<usize>, Error> {
        match self.listed_nodes() {
            None => Ok(self.threads_per_node.first().copied()),
            Some(listed) if listed == nodes => Ok(Some(self.threads_per_node[node])),
            Some(listed) => Err(Error::new(
                ErrorKind::Setting,
                format!("--threads-per-node lists {listed} nodes, but the job has {nodes}"),
            )),
        }
    }

    /// Holds values that came from the builder methods to the limits that typed ones have.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        SETTINGS.iter().try_for_each(|setting| {
            let text = (setting.show)(self);
            (setting.read)(&mut Self::default(), &text.to_lowercase())
                .map_err(|why| Error::new(ErrorKind::Setting, format!("--{} {text}: {why}", setting.flag)))
        })
    }

    /// The flag and value of each setting that all nodes must agree on, always in the same order.
    pub(crate) fn shared_settings(&self) -> Vec<(String, String)> {
        let shared = SETTINGS.iter().filter_map(|setting| {
            let value = match setting.agreement {
                Agreement::Value => (setting.show)(self),
                Agreement::Part(part) => part(self),
                Agreement::None => return None,
            };
            Some((setting.flag.to_owned(), value))
        });
        shared.collect()
    }
}
