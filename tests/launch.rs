//! `parweave run`: the jobs that it starts, how they end, and what it refuses.

mod probing;

use probing::{Outcome, command, run};

#[test]
fn the_readme_shows_the_sum_example() {
    let (_header, program) = include_str!("../runtime/examples/sum.rs").split_once("\n\n").unwrap();
    assert!(include_str!("../README.md").contains(&format!("```rust\n{program}```")));
}

#[test]
fn the_sum_example_runs_alone_and_as_several_nodes() {
    let assert_sums = |line: &str| {
        let outcome = run(line);
        let mut lines = Vec::from_iter(outcome.stdout.lines());
        lines.sort_unstable();
        assert_eq!(outcome.status, Some(0), "{outcome:#?}");
        assert_eq!(lines, ["0 of 4: 6", "1 of 4: 6", "2 of 4: 6", "3 of 4: 6"]);
    };
    assert_sums("env PARWEAVE_THREADS_PER_NODE=4 sum");
    if cfg!(feature = "mpi") {
        assert_sums("parweave run --nodes 2 --threads-per-node 2 sum");
    }
}

#[test]
fn one_node_needs_no_launcher() {
    assert_eq!(run("parweave run --launcher /nonexistent probe").images(), "0:a 0:b");
    assert_eq!(run("parweave run probe --status 7").status, Some(7));
}

#[test]
fn a_program_that_cannot_start_gives_a_shells_status() {
    assert_eq!(run("parweave run /nonexistent").status, Some(127));
    assert_eq!(run("parweave run ./Cargo.toml").status, Some(126));
}

#[test]
fn a_flag_beats_its_variable_and_an_empty_variable_is_unset() {
    let with = |rest: &str| run(&format!("env PARWEAVE_PIN= PARWEAVE_THREADS_PER_NODE={rest}")).images();
    assert_eq!(with("1 parweave run probe"), "0:a");
    assert_eq!(with("1 parweave run --threads-per-node auto probe"), "0:a 0:b");
    assert_eq!(with(" parweave run probe"), "0:a 0:b");
    assert_eq!(with(" probe"), "0:a 0:b");
}

#[test]
fn absurd_settings_are_refused_with_their_limits() {
    for (line, words) in [
        ("env PARWEAVE_THREADS_PER_NODE=0 probe", ["PARWEAVE_THREADS_PER_NODE", "4096"]),
        ("env PARWEAVE_PIN=9999 probe", ["PARWEAVE_PIN", "1023"]),
        ("env PARWEAVE_STACK_SIZE=99999999999T probe", ["PARWEAVE_STACK_SIZE", "64GiB"]),
        ("env PARWEAVE_THREADS_PER_NODE=1,2 probe", ["lists 2 nodes", "has 1"]),
        ("parweave run --threads-per-node 1000000000 probe", ["--threads-per-node", "4096"]),
        ("parweave run --nodes 0 probe", ["--nodes", "1048576"]),
        ("parweave run --nodes 3 --threads-per-node 1,2 probe", ["lists 2 nodes", "--nodes is 3"]),
        ("parweave run --hosts alpha,,beta probe", ["--hosts", "host names"]),
        ("parweave run --nodes 2 --launcher true probe", ["true", "launcher"]),
        ("parweave topology --nodes 5000", ["--nodes", "1024"]),
    ] {
        run(line).assert_refused(&words);
    }
}

#[test]
fn srun_starts_the_nodes_inside_an_allocation() {
    let path = format!("{}/tests/probing:{}", env!("CARGO_MANIFEST_DIR"), std::env::var("PATH").unwrap());
    let mut job = command("parweave run --nodes 4 --threads-per-node 3 --hosts x,y solver -n 1");
    let expected = "threads=3 -n 4 --cpu-bind=none --kill-on-bad-exit=1 --export=ALL --overcommit \
                    --nodes 2 --nodelist x,y solver -n 1\n";
    assert_eq!(Outcome::of(job.env("PATH", path).env("SLURM_JOB_ID", "7")).stdout, expected);
}

/// What `srun --pty` gives its shell, besides `SLURM_TASK_PID`, with each of Slurm's MPI plugins.
fn shells_of_srun(tasks: usize) -> [String; 3] {
    let step = format!("SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS={tasks} SLURM_PTY_PORT=4000");
    let pmi2 = format!("PMI_RANK=0 PMI_SIZE={tasks} PMI_JOBID=7.0");
    ["", "PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.7.0", &pmi2].map(|plugin| format!("{step} {plugin}"))
}

#[test]
fn the_shell_of_srun_is_no_launcher_but_its_tasks_are_launched() {
    // The task is a session's leader, and an interactive one has a terminal and job control.
    let task = |session: &str, options: &str, variables: &str| {
        let script = format!(
            "set {options}; export SLURM_TASK_PID=$$ {variables}
            \"$COMMAND\" run --nodes 2 --launcher tests/probing/srun echo task; exit"
        );
        let mut job = command(session);
        job.arg(script).env("COMMAND", env!("CARGO_BIN_EXE_parweave")).env("SHELL", "/bin/sh");
        Outcome::of(&mut job).stdout.trim().to_owned()
    };
    let (terminal, detached) = ("script --quiet /dev/null --command", "setsid --wait sh -c");
    let launch = "threads=auto overlap -n 2 --cpu-bind=none --kill-on-bad-exit=1 --export=ALL echo task";
    for variables in [1, 2].into_iter().flat_map(shells_of_srun) {
        assert_eq!(task(terminal, "-m", &variables), launch, "{variables}");
    }
    for variables in shells_of_srun(2) {
        assert_eq!(task(terminal, "+m", &variables), "task", "{variables}");
        assert_eq!(task(detached, "+m", &variables), "task", "{variables}");
    }
}

#[test]
fn a_batch_script_submitted_from_a_step_is_not_launched() {
    for variables in shells_of_srun(4) {
        let mut job = command(&format!("env {variables} setsid --wait sh -c"));
        job.args(["SLURM_TASK_PID=$$ \"$@\"; exit", "/spool/job00008/slurm_script", "taskset"]);
        assert_eq!(Outcome::of(job.args(command("probe").get_args())).images(), "0:a 0:b", "{variables}");
    }
}

#[test]
fn intels_and_crays_launchers_get_their_own_options() {
    let with = |version: &str, flags: &str| {
        let mut job = command(&format!("parweave run --launcher tests/probing/srun {flags} solver"));
        Outcome::of(job.env("LAUNCHER_VERSION", version))
    };
    let intel = "Intel(R) MPI Library for Linux* OS, Version 2021.19";
    let expected = "threads=auto pin=off -n 4 -genvall -ppn 1 -hosts x,x,y,z solver\n";
    assert_eq!(with(intel, "--nodes 4 --hosts x,y,z").stdout, expected);
    let pals = "mpiexec version 1.8.0";
    let expected = "threads=auto -n 3 --cpu-bind none --envall --no-transfer --hosts x,y --ppn 2 solver\n";
    assert_eq!(with(pals, "--nodes 3 --hosts x,y").stdout, expected);
    with(pals, "--nodes 4 --hosts x,y,z").assert_refused(&["4 nodes among 3 hosts"]);
}

#[test]
fn under_a_launcher_the_node_count_must_not_contradict_it() {
    run("env PMI_SIZE=2 parweave run --nodes 3 true").assert_refused(&["3 nodes", "started 2"]);
    assert_eq!(run("env PMI_SIZE=2 parweave run --nodes 2 echo once").stdout, "once\n");
}

#[cfg(not(feature = "mpi"))]
#[test]
fn a_build_without_mpi_refuses_to_be_one_of_several_nodes() {
    run("env PMI_SIZE=2 PMI_RANK=1 probe").assert_refused(&["`mpi` feature"]);
    run("parweave bench barrier --nodes 2").assert_refused(&["`mpi` feature"]);
}

#[cfg(feature = "mpi")]
mod several_nodes {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;
    use std::time::{Duration, Instant};

    use procfs::process::{Process, all_processes};
    use rustix::process::{Pid, Signal, kill_process};

    use super::*;

    #[test]
    fn nodes_may_outnumber_cores_and_differ_in_threads() {
        assert_eq!(run("parweave run --nodes 4 probe").images(), "0:a 1:a 2:b 3:b");
        assert_eq!(run("parweave run --threads-per-node 3,1 probe").images(), "0:a 0:a 0:b 1:b");
    }

    #[test]
    fn one_nodes_exit_status_is_the_jobs() {
        let status = run("parweave run --nodes 2 probe --status 7").status;
        // MPICH's launcher kills the other node, and may report that signal instead.
        assert!(
            status == Some(7) || probing::is_mpich() && status.is_some_and(|status| status != 0),
            "{status:?}"
        );
        assert_eq!(Outcome::of(command("parweave run --nodes 2 sh -c").arg("exit 7")).status, Some(7));
    }

    #[test]
    fn arguments_arrive_as_typed() {
        let mut job = command("parweave run --nodes 2 printf [%s][%s][%s][%s]\\n");
        let outcome = Outcome::of(job.args(["two words", "", "$HOME;*'", "--nodes"]));
        assert_eq!(outcome.stdout, "[two words][][$HOME;*'][--nodes]\n".repeat(2));
        run("parweave run --nodes 2 echo a : echo b").assert_refused(&["\":\""]);
    }

    #[test]
    fn nodes_start_from_the_shell_of_srun() {
        for variables in shells_of_srun(1) {
            assert_eq!(run(&format!("env {variables} parweave run --nodes 2 probe")).images(), "0:a 1:b");
            // One node that starts MPI must not look for the step's server.
            let line =
                format!("env {variables} SLURM_JOBID=7 SLURM_NODELIST=x PMI_FD=99 parweave run --flat probe");
            assert_eq!(run(&line).images(), "0:a 0:b");
        }
    }

    #[test]
    fn a_job_on_one_host_needs_no_ssh() {
        let path = tempfile::tempdir().unwrap();
        let directories = Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap()));
        for program in directories.iter().flat_map(std::fs::read_dir).flatten().flatten() {
            if !["ssh", "rsh"].map(Into::into).contains(&program.file_name()) {
                _ = std::os::unix::fs::symlink(program.path(), path.path().join(program.file_name()));
            }
        }
        for (flags, images) in
            [("--nodes 2", "0:a 1:b"), ("--nodes 2 --hosts localhost", "0:a 1:b"), ("--flat", "0:a 0:b")]
        {
            let mut job = command(&format!("parweave run {flags} probe"));
            assert_eq!(Outcome::of(job.env("PATH", path.path())).images(), images, "{flags}");
        }
    }

    #[test]
    fn a_program_that_has_loaded_another_mpi_is_refused() {
        let library = concat!(env!("CARGO_TARGET_TMPDIR"), "/other_mpi.so");
        let built = Outcome::of(command("cc -shared -fPIC tests/probing/other_mpi.c -o").arg(library));
        assert_eq!(built.status, Some(0), "{built:#?}");
        let with = |line| Outcome::of(command(line).env("LD_PRELOAD", library));
        with("env PMI_SIZE=2 probe").assert_refused(&["was built with", "has loaded Open MPI 99", library]);
        assert_eq!(with("probe").images(), "0:a 0:b");
    }

    #[test]
    fn settings_reach_another_host() {
        // The script gives its hosts CPUs 0 and 1.
        let line = "as-root scripts/two-hosts parweave run --hosts alpha,beta --threads-per-node 1,2,3 probe";
        let outcome = run(line);
        let nodes: String = outcome.images().split(' ').map(|image| &image[..1]).collect();
        assert_eq!(nodes, "011222");
        assert_eq!(outcome.stdout.matches("node 2 cpus 1\n").count(), 3, "{outcome:#?}");
    }

    fn descendants(ancestor: i32) -> Vec<Process> {
        let is_child = |process: &Process| process.stat().is_ok_and(|stat| stat.ppid == ancestor);
        let children = all_processes().unwrap().flatten().filter(is_child);
        children.flat_map(|child| descendants(child.pid).into_iter().chain([child])).collect()
    }

    /// Signals the process that `victim` picks, given the launcher and the nodes of a running job.
    fn assert_signal_ends_job(signal: Signal, victim: fn(i32, &[i32]) -> i32) {
        let mut job =
            command("parweave run --nodes 2 probe --linger 100").stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(job.stdout.take().unwrap()).lines();
        assert_eq!(lines.by_ref().take(2).count(), 2);
        let launcher = i32::try_from(job.id()).unwrap();
        let processes = descendants(launcher);
        let nodes: Vec<i32> = processes
            .iter()
            .filter(|node| node.stat().unwrap().comm == "probe")
            .map(|node| node.pid)
            .collect();
        assert_eq!(nodes.len(), 2);

        kill_process(Pid::from_raw(victim(launcher, &nodes)).unwrap(), signal).unwrap();
        let deadline = Instant::now() + Duration::from_secs(20);
        let is_alive = |process: &Process| process.stat().is_ok_and(|stat| stat.state != 'Z');
        while processes.iter().any(is_alive) {
            assert!(Instant::now() < deadline, "a process outlived the job");
            std::thread::sleep(Duration::from_millis(20));
        }
        assert!(!job.wait().unwrap().success());
    }

    #[test]
    fn ctrl_c_ends_the_job() {
        assert_signal_ends_job(Signal::INT, |launcher, _| launcher);
    }

    #[test]
    fn sigterm_ends_the_job() {
        assert_signal_ends_job(Signal::TERM, |launcher, _| launcher);
    }

    #[test]
    fn a_killed_node_ends_the_job() {
        assert_signal_ends_job(Signal::KILL, |_, nodes| nodes[1]);
    }
}

#[test]
fn bash_completes_suites_flags_and_values() {
    let script = run("parweave completions bash").stdout;
    for (typed, completed) in [
        ("bench yard", "yardstick"),
        ("run --show-p", "--show-placement"),
        ("bench collect --format j", "json"),
    ] {
        let complete = format!(
            "COMP_WORDS=(parweave {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _parweave parweave ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[*]}}"
        );
        let outcome = Outcome::of(command("bash -c").arg(format!("{script}\n{complete}")));
        assert_eq!(outcome.stdout.trim(), completed, "{outcome:#?}");
    }
}
