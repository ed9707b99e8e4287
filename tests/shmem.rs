//! Builds the C programs in `tests/shmem` with `parweave cc`, and runs them.

#[expect(dead_code, reason = "these tests start no probe")]
mod probing;

use probing::Outcome;
use std::path::PathBuf;
use std::process::Command;

const HAS_MPI: bool = cfg!(feature = "mpi");
const STRICT: &str = "-g -O1 -Wall -Wextra -Werror";

/// A directory for one test's files, with a space in its name.
struct Bench(tempfile::TempDir);

impl Bench {
    fn new() -> Self {
        let bench = Self(
            tempfile::Builder::new().prefix("shmem test").tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
        );
        for source in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/shmem")).unwrap() {
            let source = source.unwrap();
            std::fs::copy(source.path(), bench.0.path().join(source.file_name())).unwrap();
        }
        bench
    }

    /// With `./app` built from these arguments.
    #[track_caller]
    fn with(arguments: &str) -> Self {
        let bench = Self::new();
        bench.build(&format!("parweave cc {STRICT} {arguments} -o app"));
        bench
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = probing::command(&format!("timeout --kill-after 5 40 {line}"));
        command.current_dir(&self.0).env("XDG_CACHE_HOME", self.path("cache"));
        command
    }

    fn run(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(line))
    }

    #[track_caller]
    fn build(&self, line: &str) {
        let outcome = self.run(line);
        assert!(outcome.status == Some(0) && outcome.stderr.is_empty(), "{line}: {}", outcome.stderr);
    }

    /// Runs `./app` with these arguments.
    fn job(&self, (nodes, threads): (usize, usize), arguments: &str) -> Outcome {
        self.run(&format!("parweave run --nodes {nodes} --threads-per-node {threads} ./app {arguments}"))
    }

    #[track_caller]
    fn assert_passes_everywhere(&self) {
        for layout in layouts([(1, 1), (1, 4), (2, 2)]) {
            assert_eq!(oks(&self.job(layout, "")), layout.0 * layout.1);
        }
    }
}

/// Those that this build can run.
fn layouts<const N: usize>(all: [(usize, usize); N]) -> impl Iterator<Item = (usize, usize)> {
    all.into_iter().filter(|&(nodes, _)| nodes == 1 || HAS_MPI)
}

/// How many lines a successful job printed, all of which say "ok".
#[track_caller]
fn oks(outcome: &Outcome) -> usize {
    assert!(outcome.status == Some(0) && outcome.stdout.lines().all(|line| line == "ok"), "{outcome:#?}");
    outcome.stdout.lines().count()
}

fn sorted(text: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort_unstable();
    lines
}

#[test]
fn one_sided_calls_work() {
    Bench::with("one_sided.c").assert_passes_everywhere();
}

#[test]
fn collectives_work_on_teams_and_active_sets() {
    Bench::with("-std=c11 -pedantic collectives.c").assert_passes_everywhere();
}

#[test]
fn threads_belong_to_their_pe() {
    Bench::with("-fopenmp threads.c -lgomp").assert_passes_everywhere();
}

#[test]
fn cxx_has_overloads_and_private_statics() {
    let bench = Bench::new();
    bench.build(&format!("parweave cc {STRICT} -std=c++17 -c generic.cpp"));
    for link in ["parweave c++ generic.o -o app", "parweave cc generic.o -lstdc++ -o app"] {
        bench.build(link);
        let outcome = bench.job((1, 3), "");
        assert_eq!((oks(&outcome), &*outcome.stderr), (6, ""));
    }
}

#[test]
fn each_pe_sees_the_c_library_as_a_process_does_and_lines_do_not_mix() {
    let bench = Bench::with("libc.c -lc");
    bench.build("cc -DPLAIN libc.c -o plain");
    let arguments = "a,b,c -vn 3 -- -v";
    let expected = bench.run(&format!("./plain {arguments}"));
    assert!(expected.stdout.contains("option n 3\na\nb\nc\n") && expected.stderr.contains("ambiguous"));
    for layout in layouts([(1, 4), (2, 2)]) {
        let outcome = bench.job(layout, arguments);
        assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
        for (got, expected) in [(&outcome.stdout, &expected.stdout), (&outcome.stderr, &expected.stderr)] {
            let expected = expected.repeat(4);
            let strange = got.lines().find(|line| !expected.lines().any(|known| known == *line));
            assert!(sorted(got) == sorted(&expected), "{layout:?}: {strange:?}");
        }
    }
}

#[test]
fn a_bad_call_ends_the_job_with_its_name_and_line() {
    let (bench, source) = (Bench::with("endings.c"), include_str!("shmem/endings.c"));
    for (case, function, problem) in [
        ("pe", "shmem_long_p", "PE 2 is out of range"),
        ("early", "shmem_barrier_all", "before shmem_init"),
        ("stack", "shmem_long_put", "is not symmetric"),
        ("long", "shmem_getmem", "needs 1073741824 bytes"),
        ("constant", "shmem_long_atomic_add", "is constant"),
        ("crooked", "shmem_int_atomic_inc", "not aligned to 4"),
        ("free", "shmem_free", "not a block"),
        ("sizes", "shmem_malloc", "differ in the size"),
        ("root", "shmem_long_broadcast", "PE -1 is out of range"),
        ("set", "shmem_barrier", "PE_size 2) is out of range"),
        ("comparison", "shmem_long_wait_until", "99 is not"),
        ("unlock", "shmem_clear_lock", "does not hold"),
        ("stale", "shmem_team_sync", "has been destroyed"),
        ("deadlock", "shmem_long_wait_until", "deadlock"),
        ("missing", "shmem_barrier_all", "disagree"),
    ] {
        let line = source.lines().position(|line| line.contains(&format!("CASE(\"{case}\")"))).unwrap() + 1;
        for layout in layouts([(1, 2), (2, 1)]).filter(|layout| layout.0 == 1 || case == "pe") {
            let outcome = bench.job(layout, case);
            outcome.assert_refused(&[problem, &format!("{function} (endings.c:{line})")]);
            assert_eq!(outcome.status, Some(1), "{case}");
        }
    }
    bench.run("env SHMEM_SYMMETRIC_SIZE=lots ./app status").assert_refused(&["SHMEM_SYMMETRIC_SIZE=lots"]);
}

#[test]
fn a_job_that_fails_has_its_profile() {
    let bench = Bench::with("endings.c");
    for (nodes, threads) in layouts([(1, 2), (2, 1)]) {
        for case in ["deadlock", "abandon", "global log"] {
            let line =
                format!("parweave run --profile --nodes {nodes} --threads-per-node {threads} ./app {case}");
            let outcome = bench.run(&line);
            assert_eq!(outcome.stderr.matches("profile of 2 images").count(), 1, "{line}: {outcome:#?}");
        }
    }
}

#[test]
fn a_pe_ends_as_a_process_would() {
    let bench = Bench::with("-DTHREADS endings.c");
    for (case, status, last) in
        [("status", 3, Some("0 went on")), ("thread", 4, Some("0 went on")), ("unfinalized", 0, None)]
    {
        let outcome = bench.job((1, 2), case);
        let always = ["destructor of 0", "destructor of 1", "farewell from 0", "farewell from 1"];
        let expected = Vec::from_iter(last.into_iter().chain(always));
        assert_eq!((outcome.status, sorted(&outcome.stdout)), (Some(status), expected), "{outcome:#?}");
    }
    let outcome = bench.job((1, 2), "abandon");
    assert!(
        outcome.status == Some(5) && outcome.stderr.contains("PE 1 exited with status 5"),
        "{outcome:#?}"
    );
    assert_eq!(bench.job((1, 2), "reading").status, Some(6));
    assert_eq!(bench.job((1, 2), "unclosed kept").status, Some(0));
    assert_eq!(std::fs::read_to_string(bench.path("kept")).unwrap(), "unflushed");
    for layout in layouts([(1, 2), (2, 1)]) {
        let (outcome, file) = (bench.job(layout, "global log"), bench.path("log"));
        assert!(outcome.status == Some(7) && outcome.stdout.contains("last words"), "{outcome:#?}");
        assert_eq!(std::fs::read_to_string(&file).unwrap(), "unflushed", "{layout:?}");
        std::fs::remove_file(file).unwrap();
    }

    std::fs::write(bench.path("input"), "1 2").unwrap();
    let mut reading = bench.command("parweave run --threads-per-node 2 ./app input");
    let outcome = Outcome::of(reading.stdin(std::fs::File::open(bench.path("input")).unwrap()));
    assert!(outcome.stdout.contains("0 read 1\n") && outcome.stdout.contains("1 read -1\n"), "{outcome:#?}");
}

#[test]
fn a_program_that_needs_processes_gets_them_and_is_told() {
    let bench = Bench::with("directory.c");
    if !HAS_MPI {
        return bench.job((1, 2), "").assert_refused(&["uses chdir", "a process for each PE"]);
    }
    for (line, pes) in [("parweave run --threads-per-node 3 ./app", 3), ("./app", 2)] {
        let outcome = bench.run(line);
        assert_eq!((oks(&outcome), outcome.stderr.matches("uses chdir").count()), (pes, 1), "{outcome:#?}");
    }
    bench.run("env PARWEAVE_THREADS_PER_NODE=2 PMI_SIZE=1 ./app").assert_refused(&["uses chdir"]);

    bench.build("parweave cc -shared library.c -o libown.so");
    bench.build("parweave cc -DUSER library.c -L. -lown -Wl,-rpath,$ORIGIN -o app");
    let outcome = bench.job((1, 2), "");
    assert!(oks(&outcome) == 2 && outcome.stderr.contains("uses libown.so"), "{outcome:#?}");
}

#[test]
fn the_command_serves_as_a_compiler() {
    let bench = Bench::new();
    for line in [
        "parweave cc -c library.c",
        "ar rcs libown.a library.o",
        "parweave cc -DUSER -MD -c library.c -o user.o",
    ] {
        bench.build(line);
    }
    bench.run("parweave cc user.o -o app").assert_refused(&["undefined reference to `remembered_pe'"]);
    bench.run("parweave cc library.o -o app").assert_refused(&["undefined reference to `main'"]);
    bench.run("parweave cc -static user.o").assert_refused(&["-static"]);
    assert!(!bench.path("app").exists());
    assert_eq!(bench.run("parweave cc --version").stdout, bench.run("cc --version").stdout);

    bench.build("parweave cc -s user.o -L. -lown");
    assert_eq!(oks(&bench.run("./a.out")), 2);
    if HAS_MPI {
        let mut launched = bench.command("mpirun -n 2 ./a.out");
        launched.envs(["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"].map(|name| (name, "1")));
        assert_eq!(oks(&Outcome::of(launched.env("PARWEAVE_THREADS_PER_NODE", "2"))), 4);
    }

    // As the probes of `configure` are.
    std::fs::write(bench.path("probe.c"), "int puts(const char *); int main() { puts(\"ok\"); }").unwrap();
    bench.build("parweave cc probe.c");
    assert_eq!(oks(&bench.run("./a.out")), 1);

    // A link that writes nothing leaves an older file alone.
    bench.build("cc probe.c");
    assert_eq!(bench.run("parweave cc probe.c --version").status, Some(0));
    assert_eq!(oks(&bench.run("./a.out")), 1);
}
