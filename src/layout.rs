//! How many nodes a job has, where they run, and with what settings.

use anyhow::ensure;
use clap::builder::RangedU64ValueParser;

/// Far beyond any machine, and low enough to catch a slip of the finger.
const MAX_NODES: u64 = 1 << 20;

/// The flags that shape a job.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Layout")]
pub struct Layout {
    /// Processes in the job [default: one for each host or listed thread count, else 1]
    #[arg(long, short = 'n', value_name = "N", allow_negative_numbers = true)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=MAX_NODES))]
    pub nodes: Option<usize>,

    /// Hosts to divide the nodes among, in blocks [default: this one, or the allocation's]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = host_name)]
    pub hosts: Vec<String>,

    /// The mpirun, mpiexec or srun to start nodes with [default: that of the MPI built against]
    #[arg(long, value_name = "PROGRAM", env = "PARWEAVE_LAUNCHER", hide_env_values = true)]
    pub launcher: Option<std::ffi::OsString>,

    /// The settings of each node.
    #[command(flatten)]
    pub config: parweave::Config,
}

impl Layout {
    /// The number of nodes, if a flag gives or implies it.
    pub fn asked_nodes(&self) -> anyhow::Result<Option<usize>> {
        if let (Some(nodes), Some(listed)) = (self.nodes, self.config.listed_nodes()) {
            ensure!(nodes == listed, "--threads-per-node lists {listed} nodes, but --nodes is {nodes}");
        }
        let one_per_host = Some(self.hosts.len()).filter(|&hosts| hosts > 0);
        Ok(self.nodes.or(self.config.listed_nodes()).or(one_per_host))
    }
}

/// Launchers hand host names to ssh, and read a colon as the start of a slot count.
fn host_name(typed: &str) -> Result<String, &'static str> {
    let name = typed.trim();
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-._@".contains(c));
    if is_plain && name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        Ok(name.to_owned())
    } else {
        Err("must be host names or IPv4 addresses, separated by commas")
    }
}
