//! Starts a job, through MPI's launcher or Slurm's if it needs one.
//!
//! This process becomes the launcher, or the program itself. So signals and the exit status need no
//! relay, and no shell sees the arguments. Only MPICH's launcher runs as a child.

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, ensure};

use crate::layout::Layout;
use crate::supervise;

/// A program could not be executed.
#[derive(Debug, thiserror::Error)]
#[error("cannot start {}", program.display())]
pub struct CannotStart {
    pub program: OsString,
    pub source: io::Error,
}

impl CannotStart {
    /// The status that a shell would give.
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(if self.source.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
    }
}

/// Whether the layout's nodes have yet to be started. If a launcher has started them already, the
/// layout must not contradict it.
pub fn is_needed(layout: &Layout) -> anyhow::Result<bool> {
    let asked = layout.asked_nodes()?;
    if let (Some(asked), Some(started)) = (asked, parweave::launched_nodes()) {
        ensure!(
            asked == started,
            "{asked} nodes are asked for (--nodes), but the launcher started {started}"
        );
    }
    Ok(!parweave::is_launched() && (asked.is_some_and(|nodes| nodes > 1) || !layout.hosts.is_empty()))
}

/// Replaces this process with a job whose nodes each run `words`, a program and its arguments.
/// They get the layout's settings, and any `extra` variable.
pub fn become_job(
    layout: &Layout,
    words: &[OsString],
    extra: Option<(&'static str, &str)>,
) -> anyhow::Result<Infallible> {
    let mut variables = layout.config.variables();
    variables.extend(extra.map(|(name, value)| (name, value.to_owned())));
    let (mut command, family) = if is_needed(layout)? {
        let names: Vec<&str> = variables.iter().map(|&(name, _)| name).collect();
        let (program, family) = choose(layout)?;
        (launch_command(&program, family, layout, words, &names)?, Some(family))
    } else {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        (command, None)
    };
    command.envs(variables);
    let source = match family {
        // Hydra 4.0 sometimes exits with 0 from a job that Ctrl-C has ended.
        Some(Family::Hydra) => match supervise::exit_status(&mut command) {
            Ok(status) => std::process::exit(status),
            Err(source) => source,
        },
        _ => command.exec(),
    };
    Err(CannotStart { program: command.get_program().to_owned(), source }.into())
}

fn launch_command(
    program: &OsStr,
    family: Family,
    layout: &Layout,
    words: &[OsString],
    variables: &[&str],
) -> anyhow::Result<Command> {
    let nodes = layout.asked_nodes()?.unwrap_or(1);
    ensure!(
        family == Family::Slurm || !words.iter().any(|word| word == ":"),
        "{} would take the argument \":\" as the start of another program",
        program.display()
    );
    if layout.hosts.is_empty() && family != Family::Slurm && !in_any_allocation() {
        // Refuses an impossible layout once, rather than on every node.
        parweave::preview_placement(&layout.config, nodes)?;
    }
    let mut command = Command::new(program);
    command.args(family.options(nodes, &blocks(&layout.hosts, nodes), variables)).args(words);
    Ok(command)
}

/// The launcher that the layout names, or else the one that suits the allocation or the MPI.
fn choose(layout: &Layout) -> anyhow::Result<(OsString, Family)> {
    let named = layout.launcher.clone().filter(|name| !name.is_empty());
    if let Some(program) = named.or_else(|| in_slurm_allocation().then(|| "srun".into())) {
        let family = Family::of_launcher(&program)?.with_context(|| {
            format!(
                "{} is not Open MPI's, MPICH's or Slurm's launcher; start the program with it directly",
                program.display()
            )
        })?;
        return Ok((program, family));
    }
    let library = parweave::mpi_library();
    let wanted = library.as_deref().and_then(Family::named_in);
    // Debian installs both MPIs side by side, and the plain names belong to either one.
    let suitable = ["mpirun", "mpiexec", "mpirun.openmpi", "mpirun.mpich"].into_iter().find_map(|program| {
        let family = Family::of_launcher(program.as_ref()).ok()??;
        wanted.is_none_or(|wanted| wanted == family).then(|| (program.into(), family))
    });
    suitable.with_context(|| {
        let library = library.as_deref().and_then(|version| version.split([',', '\n']).next());
        format!("found no mpirun for {} on the PATH; name one with --launcher", library.unwrap_or("any MPI"))
    })
}

fn in_slurm_allocation() -> bool {
    std::env::var_os("SLURM_JOB_ID").is_some_and(|job| !job.is_empty())
}

/// Whether a resource manager may give `mpirun` hosts other than this one.
fn in_any_allocation() -> bool {
    in_slurm_allocation()
        || ["PBS_JOBID", "LSB_JOBID", "PE_HOSTFILE"].iter().any(|name| std::env::var_os(name).is_some())
}

/// Each host that gets any nodes, and how many.
fn blocks(hosts: &[String], nodes: usize) -> Vec<(&str, usize)> {
    let count = |index: usize| nodes / hosts.len() + usize::from(index < nodes % hosts.len());
    hosts.iter().take(nodes).enumerate().map(|(index, host)| (host.as_str(), count(index))).collect()
}

/// Launchers that take the same options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Family {
    OpenMpi,
    /// MPICH's, and those derived from it.
    Hydra,
    Slurm,
}

impl Family {
    fn of_launcher(program: &OsStr) -> Result<Option<Self>, CannotStart> {
        let version = Command::new(program).arg("--version").stdin(Stdio::null()).output();
        let version = version.map_err(|source| CannotStart { program: program.to_owned(), source })?;
        Ok(Self::named_in(&String::from_utf8_lossy(&version.stdout)))
    }

    /// Reads the version text of a launcher or a library.
    fn named_in(version: &str) -> Option<Self> {
        let names = [
            ("Open MPI", Self::OpenMpi),
            ("OpenRTE", Self::OpenMpi),
            ("HYDRA", Self::Hydra),
            ("MPICH", Self::Hydra),
            ("MVAPICH", Self::Hydra),
            ("Intel(R) MPI", Self::Hydra),
            ("slurm", Self::Slurm),
        ];
        let first_line = version.trim_start().lines().next()?;
        names.into_iter().find(|(name, _)| first_line.contains(name)).map(|(_, family)| family)
    }

    /// The launcher binds nothing, since the nodes of a host divide its cores themselves.
    fn options(self, nodes: usize, hosts: &[(&str, usize)], variables: &[&str]) -> Vec<String> {
        let mut options = vec!["-n".to_owned(), nodes.to_string()];
        let mut add = |words: &[&str]| options.extend(words.iter().map(|&word| word.to_owned()));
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
            Self::Slurm => {
                add(&["--cpu-bind=none", "--kill-on-bad-exit=1", "--export=ALL"]);
                // Outside an allocation, this option would shrink the new one to a CPU on each host.
                if in_slurm_allocation() {
                    add(&["--overcommit"]);
                }
                if !hosts.is_empty() {
                    let names: Vec<&str> = hosts.iter().map(|&(host, _)| host).collect();
                    add(&["--nodes", &names.len().to_string(), "--nodelist", &names.join(",")]);
                }
            }
        }
        options
    }
}

#[cfg(test)]
mod tests {
    use super::blocks;

    #[test]
    fn nodes_go_to_hosts_in_nearly_equal_blocks() {
        let hosts = ["a", "b", "c"].map(str::to_owned);
        assert_eq!(blocks(&hosts, 7), [("a", 3), ("b", 2), ("c", 2)]);
        assert_eq!(blocks(&hosts, 2), [("a", 1), ("b", 1)]);
        assert_eq!(blocks(&[], 2), []);
    }
}
