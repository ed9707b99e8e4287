//! Starts a job, through MPI's launcher or Slurm's if it needs one.
//!
//! This process becomes the launcher, or the program itself. So signals and the exit status need no
//! relay, and no shell sees the arguments. Only MPICH's and Intel's launchers run as a child.

mod family;
pub mod site;

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, ensure};

use crate::layout::Layout;
use crate::supervise;
use family::Family;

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
        Some(Family::Hydra | Family::Intel) => match supervise::exit_status(&mut command) {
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
    if layout.hosts.is_empty() && family != Family::Slurm && site::is_local(&[]) {
        // Refuses an impossible layout once, rather than on every node.
        parweave::preview_placement(&layout.config, nodes)?;
    }
    let hosts = blocks(&layout.hosts, nodes);
    // It fills each host up to one count, which only the last may fall short of.
    ensure!(
        family != Family::Pals || hosts.iter().rev().skip(1).all(|&(_, count)| count == hosts[0].1),
        "{} cannot divide {nodes} nodes among {} hosts; ask for the same number on each",
        program.display(),
        hosts.len()
    );
    let mut command = Command::new(program);
    command.args(family.options(nodes, &hosts, variables)).args(words).envs(family.variables(&layout.hosts));
    Ok(command)
}

/// The launcher that the layout names, or else the one that suits the allocation or the MPI.
fn choose(layout: &Layout) -> anyhow::Result<(OsString, Family)> {
    let named = layout.launcher.clone().filter(|name| !name.is_empty());
    if let Some(program) = named.or_else(|| site::in_slurm_allocation().then(|| "srun".into())) {
        let family = Family::of_launcher(&program)?.with_context(|| {
            format!(
                "{} is not the launcher of Open MPI, MPICH, Intel MPI, PALS or Slurm; \
                 start the program with it directly",
                program.display()
            )
        })?;
        return Ok((program, family));
    }
    let library = parweave::mpi_library();
    let wanted = library.as_deref().and_then(Family::named_in);
    // Debian installs both MPIs side by side, and the plain names belong to either one. Intel's
    // `mpirun` is a script that passes on no signals.
    let on_path = ["mpiexec", "mpirun", "mpirun.openmpi", "mpirun.mpich"].map(OsString::from);
    let suitable =
        site::launcher_beside_mpi().map(OsString::from).into_iter().chain(on_path).find_map(|program| {
            let family = Family::of_launcher(&program).ok()??;
            wanted.is_none_or(|wanted| family.serves(wanted)).then_some((program, family))
        });
    suitable.with_context(|| {
        let library = library.as_deref().and_then(|version| version.split([',', '\n']).next());
        format!("found no mpirun for {} on the PATH; name one with --launcher", library.unwrap_or("any MPI"))
    })
}

/// Each host that gets any nodes, and how many.
fn blocks(hosts: &[String], nodes: usize) -> Vec<(&str, usize)> {
    let count = |index: usize| nodes / hosts.len() + usize::from(index < nodes % hosts.len());
    hosts.iter().take(nodes).enumerate().map(|(index, host)| (host.as_str(), count(index))).collect()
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
