//! The `parweave` command.

mod bench;
mod cc;
mod help;
mod launcher;
mod layout;
mod supervise;
mod topology;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use layout::Layout;

/// Launches, inspects and benchmarks parweave programs.
#[derive(Parser)]
#[command(name = "parweave", version)]
enum Command {
    /// Start a program on the nodes of a job, and exit with the job's status
    Run {
        /// The program, and its arguments
        #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
        #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
        command: Vec<OsString>,
        #[command(flatten)]
        layout: Layout,
    },
    /// Check the runtime and time it
    #[command(subcommand, subcommand_value_name = "SUITE", subcommand_help_heading = "Suites")]
    Bench(bench::Suite),
    /// Show this host's cores, and where a layout's images would run
    Topology {
        /// How to print it
        #[arg(long, value_enum, ignore_case = true, default_value_t)]
        format: topology::Format,
        #[command(flatten)]
        layout: Layout,
    },
    /// Compile and link OpenSHMEM programs, with the C compiler that PARWEAVE_CC names, or cc
    #[command(disable_help_flag = true)]
    Cc(Verbatim),
    /// The same, with the C++ compiler that PARWEAVE_CXX names, or c++
    #[command(name = "c++", disable_help_flag = true)]
    Cxx(Verbatim),
    /// Be a node of a program that cc has linked, given its file and its argv
    #[command(hide = true, disable_help_flag = true)]
    Host(Verbatim),
    /// Print a script with which a shell completes this command
    Completions {
        /// The shell that will read it
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

#[derive(clap::Args)]
struct Verbatim {
    /// Passed on as they are
    #[arg(value_name = "ARGUMENT", required = true, allow_hyphen_values = true, trailing_var_arg = true)]
    words: Vec<OsString>,
}

fn command() -> clap::Command {
    help::with_examples(Command::command(), "")
}

fn main() -> ExitCode {
    let outcome =
        match Command::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit()) {
            Command::Run { command, layout } => cc::host::fit(layout, &command[0])
                .and_then(|layout| launcher::become_job(&layout, &command, None))
                .map(|never| match never {}),
            Command::Cc(Verbatim { words }) => cc::compile(cc::C, words),
            Command::Cxx(Verbatim { words }) => cc::compile(cc::CXX, words),
            Command::Host(Verbatim { words }) => match cc::host::run(words[0].as_ref(), &words[1..]) {
                Ok(status) => return status.into(),
                Err(error) => Err(error),
            },
            Command::Bench(suite) => run_suite(&suite),
            Command::Topology { format, layout } => topology::print(&layout, format),
            Command::Completions { shell } => print_completions(shell),
        };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            // In one write, so that the messages of nodes that fail together do not interleave.
            _ = io::stderr().write_all(format!("parweave: {error:#}\n").as_bytes());
            error.downcast_ref().map_or(ExitCode::FAILURE, launcher::CannotStart::exit_code)
        }
    }
}

/// Runs the suite here, or else has a launcher run this same command line on every node.
fn run_suite(suite: &bench::Suite) -> anyhow::Result<()> {
    if !launcher::is_needed(suite.layout())? {
        return suite.run();
    }
    let program = std::env::current_exe()?.into_os_string();
    let words: Vec<OsString> = std::iter::once(program).chain(std::env::args_os().skip(1)).collect();
    match launcher::become_job(suite.layout(), &words, bench::progress_variable())? {}
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // Through a buffer, because the generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command(), "parweave", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// A reader such as `head` has seen enough.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
