//! Where the threads of real jobs run, and what `parweave topology` says of it.

mod probing;

use probing::{CPUS, Outcome, command, run};

#[test]
fn each_policy_pins_real_threads() {
    for (flags, images) in [
        ("", "0:a 0:b"),
        ("--threads-per-node 1", "0:a"),
        ("--threads-per-node 4", "0:a 0:a 0:b 0:b"),
        ("--pin spread", "0:a 0:b"),
        ("--pin none", "0:ab 0:ab"),
        ("--pin {b},{a}", "0:b 0:a"),
        ("--cores-per-image 2", "0:ab"),
    ] {
        assert_eq!(run(&format!("parweave run {flags} probe")).images(), images, "{flags}");
    }
}

#[test]
fn images_stay_inside_a_taskset() {
    assert_eq!(run("taskset -c {b} probe").images(), "0:b");
    assert_eq!(run("env PARWEAVE_THREADS_PER_NODE=2 taskset -c {b} probe").images(), "0:b 0:b");
    run("env PARWEAVE_PIN={a} taskset -c {b} probe").assert_refused(&["--pin", "not among"]);
}

#[test]
fn a_later_world_has_the_same_cores() {
    assert_eq!(run("probe --worlds 2").images(), "0:a 0:a 0:b 0:b");
}

/// Shows the job a quota of one CPU, in the files of both versions of cgroups.
#[test]
fn the_default_count_follows_a_quota() {
    let script = r#"
        set -e
        mount -t tmpfs none /sys/fs/cgroup
        v2=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)
        v1=/sys/fs/cgroup/cpu$(sed -En 's/^[0-9]+:([a-z]+,)?cpu(,[a-z]+)?://p' /proc/self/cgroup)
        mkdir -p "$v1" "$v2"
        touch "$v2/cgroup.controllers"
        echo 100000 100000 >"$v2/cpu.max"
        echo 100000 | tee "$v1/cpu.cfs_quota_us" >"$v1/cpu.cfs_period_us"
        exec "$@"
    "#;
    let mut job = command("as-root unshare --mount sh -c");
    job.args([script, "sh", "taskset"]).args(command("probe").get_args());
    assert_eq!(Outcome::of(&mut job).images(), "0:a");
}

#[test]
fn a_job_that_may_not_pin_runs_on_and_says_so_once() {
    let library = concat!(env!("CARGO_TARGET_TMPDIR"), "/deny_pinning.so");
    let built = Outcome::of(command("cc -shared -fPIC tests/probing/deny_pinning.c -o").arg(library));
    assert_eq!(built.status, Some(0), "{built:#?}");
    let mut job = command("env");
    job.arg(format!("LD_PRELOAD={library}")).args(command("probe").get_args().skip(2));
    let outcome = Outcome::of(&mut job);
    assert_eq!(outcome.images(), "0:ab 0:ab");
    assert_eq!(outcome.stderr.lines().filter(|line| line.contains("pin")).count(), 1, "{outcome:#?}");
}

#[test]
fn topology_prints_one_json_object_for_each_image() {
    let outcome = run("parweave topology --nodes 2 --format JSON");
    let [a, b] = *CPUS;
    let numa =
        |cpu| parweave::Topology::of_host().cores.iter().find(|core| core.cpus.contains(&cpu)).unwrap().numa;
    let first = format!(r#"{{"image":0,"node":0,"cpus":[{a}],"numa":{}}}"#, numa(a));
    let second = format!(r#"{{"image":1,"node":1,"cpus":[{b}],"numa":{}}}"#, numa(b));
    assert_eq!(outcome.stdout, format!("[{first},{second}]\n"));
}

#[cfg(feature = "hwloc")]
mod synthetic {
    use super::*;

    fn on(machine: &str, line: &str) -> Outcome {
        Outcome::of(command(line).env("HWLOC_SYNTHETIC", machine))
    }

    #[test]
    fn a_large_server_is_planned_whole() {
        let column = |flags: &str, key: &str| -> Vec<String> {
            let line = format!("parweave topology --format json {flags}");
            let outcome = on("package:2 numa:4 l3:4 core:8 pu:2", &line);
            let images: Vec<serde_json::Value> = serde_json::from_str(&outcome.stdout).unwrap();
            images.iter().map(|image| image[key].to_string()).collect()
        };
        assert_eq!(column("", "cpus"), Vec::from_iter((0..256).map(|core| format!("[{}]", 2 * core))));
        assert_eq!(column("--threads-per-node 8 --pin spread", "numa").concat(), "01234567");
        assert_eq!(column("--nodes 2 --threads-per-node 2", "numa").concat(), "0044");
    }

    #[test]
    fn the_tree_shows_images_on_their_cores() {
        let expected = "\
synthetic host: 4 cores, 2 images
├── package 0
│   └── NUMA domain 0
│       └── cache 0
│           ├── core, CPUs 0-1: image 0 of node 0
│           └── core, CPUs 2-3
└── package 1
    └── NUMA domain 1
        └── cache 1
            ├── core, CPUs 4-5: image 1 of node 1
            └── core, CPUs 6-7
";
        let outcome =
            on("package:2 numa:1 l3:1 core:2 pu:2", "parweave topology --nodes 2 --threads-per-node 1");
        assert_eq!(outcome.stdout, expected);
    }

    #[test]
    fn a_job_pins_nothing() {
        assert_eq!(on("l3:1 core:3 pu:1", "probe").images(), "0:ab 0:ab 0:ab");
    }

    #[test]
    fn a_machine_without_cores_or_caches_is_flat_and_says_so_once() {
        for (machine, lack) in [("pu:2", "no cores"), ("core:2 pu:1", "no caches")] {
            let outcome = on(machine, "probe");
            assert_eq!(outcome.images(), "0:ab 0:ab");
            assert_eq!(outcome.stderr.matches(lack).count(), 1, "{outcome:#?}");
        }
    }
}

#[cfg(feature = "mpi")]
mod launched {
    use super::*;

    fn with_threads(threads: &str, line: &str) -> Outcome {
        let as_root = [("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")];
        Outcome::of(command(line).envs(as_root).env("PARWEAVE_THREADS_PER_NODE", threads))
    }

    #[test]
    fn a_node_that_outgrows_plain_mpiruns_core_gets_the_launchers() {
        // timeout forks, as a wrapper script would.
        for line in ["mpirun -n 1 probe", "mpirun -n 1 timeout 60 probe"] {
            let outcome = with_threads("2", line);
            assert_eq!(outcome.images(), "0:a 0:b");
            let notes = usize::from(!probing::is_mpich());
            assert_eq!(outcome.stderr.matches("mpirun bound").count(), notes, "{outcome:#?}");
        }
    }

    #[test]
    fn a_mapping_to_hosts_chooses_no_binding() {
        if !probing::is_mpich() {
            for mapping in ["--map-by node", "--map-by ppr:1:node", "-N 1"] {
                let outcome = with_threads("2", &format!("mpirun -n 1 {mapping} probe"));
                assert_eq!(outcome.images(), "0:a 0:b", "{mapping}");
            }
            assert_eq!(with_threads("2", "mpirun -n 1 --map-by core probe").images(), "0:a 0:a");
        }
    }

    /// Shows Open MPI and the job a host whose every CPU is a package.
    #[cfg(feature = "hwloc")]
    #[test]
    fn a_node_bound_to_a_package_does_not_silently_leave_its_host_idle() {
        if probing::is_mpich() {
            return;
        }
        let first_node = |options: &str| {
            // The script gives its hosts CPUs 0 and 1, and alpha is given both.
            let mut job = command("as-root scripts/two-hosts env HWLOC_THISSYSTEM=1");
            let line = format!("taskset -c 0,1 mpirun --host alpha:1,beta:2 -n 3 {options} probe");
            job.arg("HWLOC_SYNTHETIC=package:2 numa:1 l3:1 core:1 pu:1")
                .args(command(&line).get_args().skip(2));
            let outcome = Outcome::of(&mut job);
            (outcome.images().matches("0:").count(), outcome.stderr)
        };
        let (images, notes) = first_node("");
        if parweave::mpi_library().unwrap().starts_with("Open MPI v4") {
            assert_eq!((images, notes.matches("instead (CPU 0-1)").count()), (2, 1), "{notes}");
        } else {
            assert_eq!((images, notes.contains("its images stay there")), (1, true), "{notes}");
        }
        assert_eq!(first_node("--bind-to numa:overload-allowed").0, 1);
    }

    #[test]
    fn a_binding_that_somebody_chose_is_kept() {
        for (line, images) in [
            ("taskset -c {b} mpirun -n 1 probe", "0:b 0:b"),
            ("mpirun -n 1 taskset -c {b} probe", "0:b 0:b"),
            ("mpirun -n 2 taskset -c {a} probe", "0:a 0:a 1:a 1:a"),
            ("mpirun -n 1 --bind-to none taskset -c {a} probe", "0:a 0:a"),
        ] {
            assert_eq!(with_threads("2", line).images(), images, "{line}");
        }
    }

    #[test]
    fn unbound_nodes_of_a_host_get_different_cores() {
        assert_eq!(with_threads("", "mpirun -n 2 --bind-to none probe").images(), "0:a 1:b");
        assert_eq!(with_threads("2", "mpirun -n 2 --bind-to none probe").images(), "0:a 0:a 1:b 1:b");
    }

    #[test]
    fn the_wrapper_confines_each_node_to_its_block() {
        let line = "mpirun -n 2 --bind-to none scripts/pin-node env PARWEAVE_PIN=none probe";
        assert_eq!(with_threads("1", line).images(), "0:a 1:b");
    }
}

#[test]
fn the_wrapper_reads_each_launchers_local_rank() {
    let mask = |variables: &str| {
        let line = format!("env {variables} scripts/pin-node grep Cpus_allowed_list /proc/self/status");
        run(&line).stdout.split_whitespace().last().unwrap().to_owned()
    };
    let second_of_two = "SLURM_STEP_TASKS_PER_NODE=1(x3),2 SLURM_NODEID=3 SLURM_LOCALID=1";
    assert_eq!(mask(second_of_two), CPUS[1].to_string());
    let second_of_five = "SLURM_STEP_TASKS_PER_NODE=5(x3),2 SLURM_NODEID=2 SLURM_LOCALID=1";
    assert_eq!(mask(second_of_five), CPUS[0].to_string());
    for second_of_two in [
        "PALS_LOCAL_RANKID=1 PALS_LOCAL_SIZE=2",
        "PALS_LOCAL_RANKID=1 PMI_LOCAL_SIZE=2",
        "PMI_LOCAL_RANK=1 PMI_LOCAL_SIZE=2",
    ] {
        assert_eq!(mask(second_of_two), CPUS[1].to_string(), "{second_of_two}");
    }
    run("env PALS_LOCAL_RANKID=1 scripts/pin-node true").assert_refused(&["PALS_LOCAL_SIZE"]);
    run("env PMIX_RANK=1 scripts/pin-node true").assert_refused(&["does not say"]);
}

#[test]
fn show_placement_agrees_with_what_the_program_finds() {
    let mut lines = vec![
        "parweave run --show-placement --pin {b},{a} probe",
        "parweave run --show-placement --cores-per-image 2 probe",
        "env PARWEAVE_SHOW_PLACEMENT=1 taskset -c {b} probe",
    ];
    if cfg!(feature = "mpi") {
        lines.push("parweave run --show-placement --threads-per-node 1,2 probe");
    }
    let mut commands = Vec::from_iter(lines.into_iter().map(command));
    // This job is planned for another machine and pins nothing, so the plan would be the wrong answer.
    commands.push(command("parweave run --show-placement --threads-per-node 3 probe"));
    commands.last_mut().unwrap().env("HWLOC_SYNTHETIC", "core:8 pu:1");
    for mut command in commands {
        let outcome = Outcome::of(&mut command);
        let (mut node, mut shown) = ("", String::new());
        for line in outcome.stderr.lines() {
            match line.split([' ', ':', ',']).filter(|word| !word.is_empty()).collect::<Vec<_>>()[..] {
                ["parweave", "node", number, "is", "process", ..] => node = number,
                ["image", rank, "thread", _, "on", "CPU", cpu, ..] => {
                    let allowed = line.split_once("allowed ").unwrap().1;
                    assert!(allowed.split([',', '-']).any(|listed| listed == cpu), "{line}");
                    shown += &format!("image {rank} node {node} cpus {allowed}\n");
                }
                _ => {}
            }
        }
        let found = outcome.images();
        assert_eq!(Outcome { stdout: shown, ..outcome }.images(), found, "{command:?}");
    }
    assert_eq!(run("probe").stderr, "");
}
