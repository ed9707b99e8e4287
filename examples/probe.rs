//! Prints the CPUs that each image's threads may really run on. Use it to check a launch line.
//!
//! ```text
//! image 0 node 0 cpus 0
//! image 1 node 0 cpus 1
//! ```

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use parweave::rayon;
use rustix::thread::{CpuSet, sched_getaffinity};

/// Prints the CPUs that each image's threads may run on.
#[derive(Parser)]
struct Arguments {
    /// Run this many worlds, one after another (in a job of one node)
    #[arg(long, default_value_t = 1)]
    worlds: usize,
    /// Keep the job alive this long, for a look from outside
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    linger: u64,
    /// The exit status of the last node
    #[arg(long, default_value_t = 0)]
    status: u8,
}

fn main() -> Result<ExitCode, parweave::Error> {
    let arguments = Arguments::parse();
    let mut is_last_node = false;
    for _ in 0..arguments.worlds {
        let are_last = parweave::run(|image| {
            let masks =
                rayon::broadcast(|_| sched_getaffinity(None).expect("a thread can read its own mask"));
            let is_used = |&cpu: &usize| masks.iter().any(|mask| mask.is_set(cpu));
            let cpus = parweave::Pin::Cpus((0..CpuSet::MAX_CPU).filter(is_used).collect());
            println!("image {} node {} cpus {cpus}", image.rank(), image.node());
            std::thread::sleep(Duration::from_secs(arguments.linger));
            image.world().barrier();
            image.rank() + 1 == image.size()
        })?;
        is_last_node = are_last.contains(&true);
    }
    Ok(ExitCode::from(if is_last_node { arguments.status } else { 0 }))
}
