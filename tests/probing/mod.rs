//! Runs command lines that start the `probe` example, and reads what its images print.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

/// A CPU of each of two cores. Every command is confined to them, so results do not depend on the host.
pub static CPUS: LazyLock<[usize; 2]> = LazyLock::new(|| {
    let places = parweave::preview_placement(&parweave::Config::default(), 1).unwrap().remove(0);
    assert!(places.len() >= 2, "these tests need two cores");
    [places[0].cpus[0], places[1].cpus[0]]
});

/// The command for a line of words. `parweave` and the examples' names stand for this build's, `mpirun`
/// for its MPI's, `as-root` for what it takes to make namespaces, and `{a}` and `{b}` for [`CPUS`].
pub fn command(line: &str) -> Command {
    let parweave = Path::new(env!("CARGO_BIN_EXE_parweave"));
    let [a, b] = CPUS.map(|cpu| cpu.to_string());
    let mut command = Command::new("taskset");
    command.args(["--cpu-list", &format!("{a},{b}")]);
    for word in line.split_whitespace() {
        match word {
            "parweave" => command.arg(parweave),
            "probe" | "sum" | "heat" | "cg" | "sort" | "bfs" => {
                command.arg(parweave.with_file_name("examples").join(word))
            }
            "mpirun" => command.arg(mpirun()),
            "as-root" if rustix::process::geteuid().is_root() => &mut command,
            "as-root" => command.args(["unshare", "--map-root-user"]),
            word => command.arg(word.replace("{a}", &a).replace("{b}", &b)),
        };
    }
    for (name, _) in std::env::vars_os() {
        if ["PARWEAVE_", "SLURM_", "HWLOC_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    // Keep MPI's traffic on this machine.
    command.envs([
        ("OMPI_MCA_oob_tcp_if_include", "lo"),
        ("OMPI_MCA_btl_tcp_if_include", "lo"),
        ("OMPI_MCA_pml", "ob1"),
        ("HYDRA_IFACE", "lo"),
        ("UCX_TLS", "self,sm"),
    ]);
    command.stdin(Stdio::null());
    command
}

/// An MPI other than the system's is chosen by the path of its `mpicc`.
fn mpirun() -> PathBuf {
    match std::env::var_os("MPICC").map(PathBuf::from) {
        Some(mpicc) if mpicc.is_absolute() && !mpicc.starts_with("/usr/bin") => {
            mpicc.with_file_name("mpirun")
        }
        _ if is_mpich() => "mpirun.mpich".into(),
        _ => "mpirun.openmpi".into(),
    }
}

pub fn is_mpich() -> bool {
    parweave::mpi_library().is_some_and(|version| version.contains("MPICH"))
}

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(line: &str) -> Outcome {
    Outcome::of(&mut command(line))
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// The images of a successful job in rank order, as `node:cpus`, with `a` and `b` for [`CPUS`].
    #[track_caller]
    pub fn images(&self) -> String {
        assert_eq!(self.status, Some(0), "{self:#?}");
        let [a, b] = *CPUS;
        let names = [(vec![a], "a"), (vec![b], "b"), (vec![a.min(b), a.max(b)], "ab")]
            .map(|(cpus, name)| (parweave::Pin::Cpus(cpus).to_string(), name));
        let image = |line: &str| {
            let ["image", rank, "node", node, "cpus", cpus] = line.split(' ').collect::<Vec<_>>()[..] else {
                panic!("unexpected output: {self:#?}")
            };
            let cpus = names.iter().find(|(list, _)| list == cpus).map_or(cpus, |&(_, name)| name);
            (rank.parse::<usize>().unwrap(), format!("{node}:{cpus}"))
        };
        let mut images: Vec<_> = self.stdout.lines().map(image).collect();
        images.sort();
        images.into_iter().map(|(_, image)| image).collect::<Vec<_>>().join(" ")
    }

    /// Asserts that no image ran, and that the complaint has all of `words`.
    #[track_caller]
    pub fn assert_refused(&self, words: &[&str]) {
        assert!(
            self.status.is_some_and(|status| status != 0) && !self.stdout.contains("image "),
            "{self:#?}"
        );
        assert!(words.iter().all(|word| self.stderr.contains(word)), "wanted {words:?} in {self:#?}");
    }
}
