//! Runs a closure as a job, by starting the calling test again under `parweave run`.
//!
//! A layout is `NODESxTHREADS`, where the threads may be a list, then any of `two-hosts`, a flag
//! without its dashes, and `VARIABLE=value` with `+` for a space.

use parweave::Image;
use std::panic::Location;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// In a job's nodes, the line of the call whose closure they run.
const JOB_LINE: &str = "TEST_JOB_LINE";

#[derive(Debug)]
pub struct Outcome {
    pub layout: String,
    pub success: bool,
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub time: Duration,
}

/// Runs `main` in every node of each layout that this build can run, of which there must be one. In those
/// nodes, never returns from the call that started them, and returns nothing from any other.
#[track_caller]
pub fn launch<F: FnOnce() -> Result<(), parweave::Error>>(
    test: &str,
    layouts: &[&str],
    main: F,
) -> Vec<Outcome> {
    let line = Location::caller().line().to_string();
    match std::env::var(JOB_LINE) {
        Ok(wanted) if wanted == line => std::process::exit(main().map_or_else(
            |error| {
                eprintln!("parweave: {error}");
                1
            },
            |()| 0,
        )),
        Ok(_) => Vec::new(),
        Err(_) => {
            let mut chosen = Vec::from_iter(layouts.iter().copied().filter(|layout| can_run(layout)));
            if parweave::mpi_library().is_some_and(|library| library.contains("MPICH")) {
                // Those never start MPI, so a second library would only repeat them.
                chosen.retain(|layout| !is_one_plain_node(layout));
                chosen.extend(layouts.first().filter(|_| chosen.is_empty()));
            }
            assert!(
                !chosen.is_empty(),
                "this build can run none of {layouts:?}: the job needs `feature = \"mpi\"`"
            );
            chosen.into_iter().map(|layout| start(test, layout, &line)).collect()
        }
    }
}

pub fn can_run(layout: &str) -> bool {
    cfg!(feature = "mpi") || is_one_plain_node(layout)
}

fn is_one_plain_node(layout: &str) -> bool {
    layout.starts_with("1x") && !layout.contains("flat")
}

/// The name of the test in which the closure `F` is written.
pub fn test_of<F>(_: &F) -> &'static str {
    let (_crate, path) = std::any::type_name::<F>().split_once("::").unwrap();
    path.trim_end_matches("::{{closure}}")
}

fn start(test: &str, layout: &str, line: &str) -> Outcome {
    let mut words = layout.split(' ');
    let (nodes, threads) = words.next().unwrap().split_once('x').unwrap();
    let mut command = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        command.arg("--map-root-user");
    }
    let two_hosts = layout.contains("two-hosts");
    if two_hosts {
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/two-hosts"));
    } else {
        command.args(["--net", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"]);
        command.envs([("OMPI_MCA_pml", "ob1"), ("UCX_TLS", "self,sm")]);
    }
    command.args([env!("CARGO_BIN_EXE_parweave"), "run", "--nodes", nodes, "--threads-per-node", threads]);
    for word in words {
        match word.split_once('=') {
            _ if word == "two-hosts" => command.arg("--hosts=alpha,beta"),
            Some((name, value)) if name == name.to_uppercase() => command.env(name, value.replace('+', " ")),
            _ => command.arg(format!("--{word}")),
        };
    }
    command.args(["env", &format!("{JOB_LINE}={line}")]).arg(std::env::current_exe().unwrap());
    command.args([test, "--exact", "--nocapture", "--quiet", "--test-threads=1"]);
    let began = Instant::now();
    let output = command.env_remove("RUST_BACKTRACE").stdin(Stdio::null()).output().unwrap();
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    let outcome = Outcome {
        layout: layout.into(),
        success: output.status.success(),
        status: output.status.code(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
        time: began.elapsed(),
    };
    assert!(
        outcome.stdout.contains("running 1 test") && !outcome.stdout.contains("test result"),
        "{outcome:#?}"
    );
    outcome
}

#[track_caller]
pub fn outcomes(layouts: &[&str], body: impl Fn(&Image) + Sync) -> Vec<Outcome> {
    launch(test_of(&body), layouts, || parweave::run(&body).map(drop))
}

/// As [`outcomes`], under `try_run`.
#[track_caller]
pub fn tried(layouts: &[&str], body: impl Fn(&Image) -> Result<(), &'static str> + Sync) -> Vec<Outcome> {
    launch(test_of(&body), layouts, || parweave::try_run(&body).map(drop))
}

#[track_caller]
pub fn succeeds(layouts: &[&str], body: impl Fn(&Image) + Sync) -> Vec<Outcome> {
    let outcomes = outcomes(layouts, body);
    outcomes.iter().for_each(Outcome::assert_success);
    outcomes
}

/// Asserts that each job fails with one message, which has all of `words`.
#[track_caller]
pub fn fails(layouts: &[&str], words: &[&str], body: impl Fn(&Image) + Sync) {
    outcomes(layouts, body).iter().for_each(|outcome| outcome.assert_failure(words));
}

impl Outcome {
    pub fn assert_success(&self) {
        assert!(
            self.success,
            "{} failed after {:?}:\n{}{}",
            self.layout, self.time, self.stdout, self.stderr
        );
    }

    pub fn assert_failure(&self, words: &[&str]) {
        let once = self.stderr.matches("parweave: ").count() == 1;
        let complete = words.iter().all(|word| self.stderr.contains(word));
        assert!(
            !self.success && once && complete,
            "{}: wanted {words:?} once in:\n{}",
            self.layout,
            self.stderr
        );
    }

    /// The distinct lines that the job printed after `label`.
    pub fn printed(&self, label: &str) -> std::collections::BTreeSet<&str> {
        self.stdout.lines().filter_map(|line| Some(line.split_once(label)?.1.trim())).collect()
    }
}

/// One of this process's memory figures, such as `VmRSS`.
pub fn memory_kib(figure: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.split_once(figure).unwrap().1.split_whitespace().nth(1).unwrap().parse().unwrap()
}

/// Stays outside the runtime until another image has called [`signal`].
pub fn compute_until_signalled(name: &str) {
    let began = Instant::now();
    while std::fs::remove_file(std::env::temp_dir().join(name)).is_err() {
        assert!(began.elapsed() < Duration::from_secs(40), "nothing moved while this image computed");
        std::thread::sleep(Duration::from_millis(1));
    }
}

pub fn signal(name: &str) {
    std::fs::write(std::env::temp_dir().join(name), "").unwrap();
}

pub fn shared_name(image: &Image) -> String {
    let mut number = [fastrand::u64(..)];
    image.world().broadcast_in_place(&mut number, 0);
    format!("parweave-signal-{}", number[0])
}

pub fn cpu_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).try_into().unwrap()
}

/// Keeps a CPU busy for this long.
pub fn compute_for(time: Duration) {
    let began = Instant::now();
    while began.elapsed() < time {
        std::hint::spin_loop();
    }
}
