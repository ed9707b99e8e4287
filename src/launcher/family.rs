//! The kinds of launcher, and what each must be told.

use std::ffi::OsStr;
use std::iter::repeat_n;
use std::process::{Command, Stdio};

use super::{CannotStart, site};

/// Launchers that take the same options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    OpenMpi,
    /// MPICH's, and those derived from it.
    Hydra,
    /// Intel MPI's rewrite of Hydra.
    Intel,
    /// HPE Cray's Parallel Application Launch Service.
    Pals,
    Slurm,
}

impl Family {
    pub fn of_launcher(program: &OsStr) -> Result<Option<Self>, CannotStart> {
        let version = Command::new(program).arg("--version").stdin(Stdio::null()).output();
        let version = version.map_err(|source| CannotStart { program: program.to_owned(), source })?;
        Ok(Self::named_in(&String::from_utf8_lossy(&version.stdout)))
    }

    /// Reads the version text of a launcher or a library.
    pub fn named_in(version: &str) -> Option<Self> {
        let names = [
            ("Open MPI", Self::OpenMpi),
            ("OpenRTE", Self::OpenMpi),
            ("HYDRA", Self::Hydra),
            ("MPICH", Self::Hydra),
            ("MVAPICH", Self::Hydra),
            ("Intel(R) MPI", Self::Intel),
            ("slurm", Self::Slurm),
            // It does not give its name.
            ("mpiexec version ", Self::Pals),
            ("mpirun version ", Self::Pals),
        ];
        let first_line = version.trim_start().lines().next()?;
        names.into_iter().find(|(name, _)| first_line.contains(name)).map(|(_, family)| family)
    }

    /// Whether this launcher can start the programs of an MPI whose own launcher is of family `own`.
    pub fn serves(self, own: Self) -> bool {
        self == own || own != Self::OpenMpi && matches!(self, Self::Hydra | Self::Intel | Self::Pals)
    }

    /// The launcher binds nothing, since the nodes of a host divide its cores themselves.
    pub fn options(self, nodes: usize, hosts: &[(&str, usize)], variables: &[&str]) -> Vec<String> {
        let mut options = vec!["-n".to_owned(), nodes.to_string()];
        let mut add = |words: &[&str]| options.extend(words.iter().map(|&word| word.to_owned()));
        let names = Vec::from_iter(hosts.iter().map(|&(host, _)| host)).join(",");
        let slots = hosts.iter().map(|(host, nodes)| format!("{host}:{nodes}")).collect::<Vec<_>>().join(",");
        match self {
            Self::OpenMpi => {
                add(&["--bind-to", "none", "--oversubscribe", "--allow-run-as-root"]);
                // By default an allocation's first host would get a node for each of its cores.
                add(&if hosts.is_empty() { ["--map-by", "node"] } else { ["--host", &slots] });
                variables.iter().for_each(|name| add(&["-x", name]));
            }
            Self::Hydra => {
                add(&["-bind-to", "none", "-genvall"]);
                if !hosts.is_empty() {
                    add(&["-hosts", &slots]);
                }
            }
            // It takes no count after a host's name, so a host is named once for each of its nodes.
            Self::Intel => {
                add(&["-genvall", "-ppn", "1"]);
                if !hosts.is_empty() {
                    let each = hosts.iter().flat_map(|&(host, nodes)| repeat_n(host, nodes));
                    add(&["-hosts", &Vec::from_iter(each).join(",")]);
                }
            }
            Self::Pals => {
                // By default it would run a copy of the program from another directory.
                add(&["--cpu-bind", "none", "--envall", "--no-transfer"]);
                if let [(_, most), ..] = hosts {
                    add(&["--hosts", &names, "--ppn", &most.to_string()]);
                }
            }
            Self::Slurm => {
                add(&["--cpu-bind=none", "--kill-on-bad-exit=1", "--export=ALL"]);
                // Outside an allocation, this option would shrink the new one to a CPU on each host.
                if site::in_slurm_allocation() {
                    add(&["--overcommit"]);
                }
                if !hosts.is_empty() {
                    add(&["--nodes", &hosts.len().to_string(), "--nodelist", &names]);
                }
            }
        }
        options
    }

    /// What the launcher must be told through its environment.
    pub fn variables(self, hosts: &[String]) -> Vec<(&'static str, &'static str)> {
        let mut variables = match self {
            // It ignores `-bind-to`, and in an allocation `-ppn` too.
            Self::Intel => vec![("I_MPI_PIN", "off"), ("I_MPI_JOB_RESPECT_PROCESS_PLACEMENT", "off")],
            // Open MPI 4 does not start without a remote shell, even if it has no use for one.
            Self::OpenMpi if site::is_local(hosts) && !site::has_remote_shell() => {
                vec![("OMPI_MCA_plm_rsh_agent", "/bin/false")]
            }
            _ => vec![],
        };
        // Or else `srun`, which other launchers call too, would wait for the shell to give up its CPUs.
        variables.extend(site::in_shell_of_srun().then_some(("SLURM_OVERLAP", "1")));
        variables
    }
}
