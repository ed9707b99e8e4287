//! Finds out whether Open MPI has bound this process although nobody asked it to.

use std::ffi::OsStr;
use std::iter::successors;

use procfs::process::Process;
use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use super::affinity;
use crate::base::launch::variable;

/// Open MPI 4 passes on the options that choose a binding as these variables.
const BINDING_VARIABLES: [&str; 12] = [
    "OMPI_MCA_hwloc_base_binding_policy",
    "OMPI_MCA_hwloc_base_bind_to_core",
    "OMPI_MCA_hwloc_base_bind_to_socket",
    "OMPI_MCA_hwloc_base_cpu_list",
    "OMPI_MCA_hwloc_base_cpu_set",
    "OMPI_MCA_rmaps_base_bycore",
    "OMPI_MCA_rmaps_base_cpus_per_rank",
    "OMPI_MCA_rmaps_ppr_n_persocket",
    "OMPI_MCA_rmaps_rank_file_path",
    "OMPI_MCA_orte_rankfile",
    "PRTE_MCA_hwloc_default_binding_policy",
    "PRTE_MCA_hwloc_default_cpu_list",
];
const MAPPING_VARIABLES: [&str; 3] = [
    "OMPI_MCA_rmaps_base_mapping_policy",
    "OMPI_MCA_rmaps_ppr_pattern",
    "PRTE_MCA_rmaps_default_mapping_policy",
];

/// Open MPI 5 leaves no trace of options that start like these in its processes' variables.
const BINDING_OPTIONS: [&str; 7] =
    ["bind-to", "cpu-set", "cpu-list", "rankfile", "cpus-per-", "bycore", "npersocket"];
const MAPPING_OPTIONS: [&str; 2] = ["map-by", "ppr"];

/// A launcher that has bound its processes as it does by default.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Binder {
    /// Its own affinity mask.
    pub mask: Vec<usize>,
    /// In a job of more than two, it gives each a NUMA domain or a package rather than a core.
    pub binds_domains: bool,
    /// Whether the job's hosts would all have seen a binding on its command line.
    pub is_certain: bool,
}

impl Binder {
    pub fn detect() -> Option<Self> {
        let nodes = variable("OMPI_COMM_WORLD_SIZE")?;
        if BINDING_VARIABLES.into_iter().any(|name| variable(name).is_some())
            || MAPPING_VARIABLES.into_iter().filter_map(variable).any(|mapping| mapping_binds(&mapping))
        {
            return None;
        }
        // Wrapper scripts may stand between us and the launcher. Unlike it, they have a rank.
        let has_rank = |process: &Process| {
            process
                .environ()
                .is_ok_and(|variables| variables.contains_key(OsStr::new("OMPI_COMM_WORLD_RANK")))
        };
        let parent = |process: &Process| Process::new(process.stat().ok()?.ppid).ok();
        let launcher = successors(Process::myself().ok(), parent).find(|process| !has_rank(process))?;
        if options_bind(&launcher.cmdline().ok()?) {
            return None;
        }
        // Open MPI 5's daemons on other hosts show nothing of the command line.
        let is_certain = match &*launcher.stat().ok()?.comm {
            "prterun" => variable("OMPI_COMM_WORLD_LOCAL_SIZE").as_ref() == Some(&nodes),
            name => !name.starts_with("prte"),
        };
        let mask = affinity::mask_of(Pid::from_raw(launcher.pid)).ok()?;
        Some(Self { mask, binds_domains: nodes.trim().parse::<usize>().ok()? > 2, is_certain })
    }
}

fn options_bind(words: &[String]) -> bool {
    words.iter().enumerate().filter(|(_, word)| word.starts_with('-')).any(|(index, word)| {
        let word = word.trim_start_matches('-');
        let next = words.get(index + 1).map_or("", String::as_str);
        let (option, value) = word.split_once('=').unwrap_or((word, next));
        BINDING_OPTIONS.iter().any(|name| option.starts_with(name))
            || MAPPING_OPTIONS.contains(&option) && mapping_binds(value)
    })
}

/// A mapping such as `node` or `ppr:1:node` chooses only hosts, and leaves the binding to Open MPI.
fn mapping_binds(mapping: &str) -> bool {
    const OF_HOSTS: [&str; 8] =
        ["", "node", "slot", "ppr", "span", "nolocal", "oversubscribe", "nooversubscribe"];
    let mapping = mapping.to_lowercase();
    !mapping.split([':', ',']).all(|part| OF_HOSTS.contains(&part) || part.parse::<usize>().is_ok())
}

#[cfg(test)]
mod tests {
    #[test]
    fn options_that_choose_only_hosts_choose_no_binding() {
        let bind = |line: &str| super::options_bind(&Vec::from_iter(line.split(' ').map(str::to_owned)));
        for line in ["-n 4 bind-to", "--map-by node", "--map-by=ppr:1:node", "-map-by :OVERSUBSCRIBE", "-N 1"]
        {
            assert!(!bind(line), "{line}");
        }
        for line in
            ["--bind-to none", "--map-by numa", "--map-by=node:PE=4", "--ppr 1:socket", "--npersocket 1"]
        {
            assert!(bind(line), "{line}");
        }
    }
}
