//! Runs a program that `parweave cc` has linked: with threads as its PEs, or processes if it needs them.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Context, ensure};
use parweave::{Config, Pin};
use parweave_shmem::Program;

use crate::launcher;
use crate::layout::Layout;

/// Is the process of one node. A program's file leads here when it is executed.
pub fn run(path: &Path, arguments: &[OsString]) -> anyhow::Result<u8> {
    let program = Program::open(path).with_context(|| format!("cannot run {}", path.display()))?;
    let (mut config, mut note) = (Config::from_env()?, None);
    let counts = thread_counts(&config);
    if counts.is_empty() && !program.uses_shmem() {
        config = config.threads_per_node(1).pin(Pin::None);
    } else if let Some(reason) = program.reason_for_processes().filter(|_| counts != [1]) {
        let reason = format!("{} {reason}", path.display());
        if !parweave::is_launched() && parweave::mpi_library().is_some() {
            let launcher = std::env::var_os("PARWEAVE_LAUNCHER");
            let layout = spread(&Layout { launcher, config, ..Layout::default() }, &reason)?;
            let words = Vec::from_iter([path.into()].into_iter().chain(arguments.iter().skip(1).cloned()));
            match launcher::become_job(&layout, &words, None)? {}
        }
        ensure!(
            counts.iter().all(|&count| count == 1),
            "{reason}. Start a process for each PE, with --threads-per-node 1 and a build that has MPI"
        );
        (config, note) = (config.threads_per_node(1), Some(format!("{reason}, so each process runs one PE")));
    }
    Ok(parweave_shmem::run(program, arguments, config, note.as_deref())?)
}

/// The layout, or one with as many PEs and a node for each, if `command` is a program that needs that.
pub fn fit(layout: Layout, command: &OsStr) -> anyhow::Result<Layout> {
    let can_spread = !parweave::is_launched() && parweave::mpi_library().is_some();
    // What is wrong with a file is said by whoever executes it.
    let program =
        launcher::site::find(command).filter(|_| can_spread).and_then(|path| Program::open(&path).ok());
    match program.as_ref().and_then(Program::reason_for_processes) {
        Some(reason) => spread(&layout, &format!("{} {reason}", command.display())),
        None => Ok(layout),
    }
}

/// Empty if the count is left to placement.
fn thread_counts(config: &Config) -> Vec<usize> {
    let setting = config.variables().into_iter().find(|(name, _)| *name == "PARWEAVE_THREADS_PER_NODE");
    setting.iter().flat_map(|(_, counts)| counts.split(',')).filter_map(|count| count.parse().ok()).collect()
}

fn spread(layout: &Layout, reason: &str) -> anyhow::Result<Layout> {
    let nodes = layout.asked_nodes()?.unwrap_or(1);
    let pes = match thread_counts(&layout.config)[..] {
        // Other hosts are taken to be like this one.
        [] => {
            let here = nodes.div_ceil(layout.hosts.len().max(1));
            parweave::preview_placement(&layout.config, here)?.iter().cycle().take(nodes).map(Vec::len).sum()
        }
        [count] => count * nodes,
        ref counts => counts.iter().sum(),
    };
    if pes > nodes {
        eprintln!("parweave: {reason}, so its {pes} PEs run as one process each");
    }
    Ok(Layout { nodes: Some(pes), config: layout.config.clone().threads_per_node(1), ..layout.clone() })
}
