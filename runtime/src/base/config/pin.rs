//! The pinning policy, and lists of CPUs as `taskset` writes them.

use std::fmt;

use super::{MAX_CPUS, MAX_IMAGES};

/// Where a node's images run. Every policy stays on the CPUs that the node may use.
///
/// `Display` gives the text that `--pin` takes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pin {
    /// On neighbouring cores, so that images share caches.
    Compact,
    /// On cores as far apart as they go, so that images have the most cache and memory bandwidth.
    Spread,
    /// Wherever the system's scheduler puts them.
    None,
    /// On these CPUs in this order, numbered as the system numbers them. Nodes of one host that
    /// have the same list divide it among themselves.
    Cpus(Vec<usize>),
}

impl Pin {
    pub(super) fn read(text: &str) -> Result<Self, String> {
        match text {
            "compact" => Ok(Self::Compact),
            "spread" => Ok(Self::Spread),
            "none" => Ok(Self::None),
            list => read_cpus(list).map(Self::Cpus),
        }
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Compact => f.write_str("compact"),
            Self::Spread => f.write_str("spread"),
            Self::None => f.write_str("none"),
            Self::Cpus(cpus) => {
                let runs = cpus.chunk_by(|&a, &b| a.checked_add(1) == Some(b)).map(|run| match run {
                    [first, .., last] => format!("{first}-{last}"),
                    _ => run[0].to_string(),
                });
                f.write_str(&runs.collect::<Vec<_>>().join(","))
            }
        }
    }
}

fn read_cpus(list: &str) -> Result<Vec<usize>, String> {
    let mut cpus = Vec::new();
    for item in list.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last) = (read_cpu(first)?, read_cpu(last)?);
        if first > last {
            return Err(format!("the range {first}-{last} runs backwards"));
        }
        cpus.extend(first..=last);
        if cpus.len() > MAX_IMAGES {
            return Err(format!("a list has at most {MAX_IMAGES} CPUs"));
        }
    }
    Ok(cpus)
}

fn read_cpu(text: &str) -> Result<usize, String> {
    text.trim().parse().ok().filter(|&cpu| cpu < MAX_CPUS).ok_or_else(|| {
        format!(
            "must be compact, spread, none, or a list of CPUs from 0 to {}, such as 0,2,4-7",
            MAX_CPUS - 1
        )
    })
}
