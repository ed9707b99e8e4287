//! The variables that the specification defines.

use crate::Error;
use crate::abi::{SHMEM_MAJOR_VERSION, SHMEM_MINOR_VERSION};

const HELP: &str = "\
SHMEM_VERSION         if set, prints the version at start-up
SHMEM_INFO            if set, prints this text at start-up
SHMEM_SYMMETRIC_SIZE  the least size of each PE's heap, such as 512M or 1.5G; by default, the host's memory
SHMEM_DEBUG           if set, each PE says where its symmetric memory lies
The same names with SMA_ for SHMEM_ also work. `parweave run --help` lists the PARWEAVE_* variables.
";

pub(crate) struct Settings {
    pub heap_size: Option<usize>,
    pub debugs: bool,
    /// What the first PE prints at start-up.
    pub greeting: String,
}

/// The variable's whole name, and its value.
fn variable(name: &str) -> Option<(String, String)> {
    ["SHMEM", "SMA"].into_iter().find_map(|prefix| {
        let name = format!("{prefix}_{name}");
        std::env::var_os(&name).map(|value| (name, value.to_string_lossy().into_owned()))
    })
}

/// A number, and then perhaps a letter for a power of 1024, after which anything may follow.
fn read_size(text: &str) -> Option<usize> {
    let (number, suffix) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let power = suffix
        .trim_start()
        .chars()
        .next()
        .map_or(Some(0), |unit| Some("kmgt".find(unit.to_ascii_lowercase())? + 1))?;
    Some((number.parse::<f64>().ok()? * 1024f64.powi(power as i32)).ceil() as usize)
}

impl Settings {
    pub fn from_env() -> Result<Self, Error> {
        let heap_size =
            variable("SYMMETRIC_SIZE").filter(|(_, text)| !text.trim().is_empty()).map(|(name, text)| {
                read_size(text.trim()).ok_or_else(|| {
                    Error::Setting(format!("{name}={text}: must be a size, such as 512M or 1.5G"))
                })
            });
        let version = format!(
            "parweave {}, OpenSHMEM {SHMEM_MAJOR_VERSION}.{SHMEM_MINOR_VERSION}\n",
            env!("CARGO_PKG_VERSION")
        );
        let greeting = match (variable("INFO"), variable("VERSION")) {
            (Some(_), _) => version + HELP,
            (None, Some(_)) => version,
            (None, None) => String::new(),
        };
        Ok(Self { heap_size: heap_size.transpose()?, debugs: variable("DEBUG").is_some(), greeting })
    }
}
