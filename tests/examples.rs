//! The examples, which check their own answers, on several layouts and beside their twins in C.

#[expect(dead_code, reason = "these programs are not the probe")]
mod probing;

use probing::{Outcome, command, is_mpich, run};

/// What a successful run printed, less its time.
#[track_caller]
fn answer(outcome: Outcome) -> String {
    assert_eq!(outcome.status, Some(0), "{outcome:#?}");
    let (before, timed) = outcome.stdout.split_once(" in ").expect("a time");
    format!("{before}{}", timed.split_once(" s").expect("seconds").1)
}

/// Its answers on 1, 3 and 5 images, the last in two nodes if there is MPI.
fn answers(example: &str) -> [String; 3] {
    let five = if cfg!(feature = "mpi") { "3,2" } else { "5" };
    ["1", "3", five]
        .map(|threads| answer(run(&format!("parweave run --threads-per-node {threads} {example}"))))
}

#[test]
fn answers_do_not_depend_on_the_layout() {
    // A plate of 4 leaves one image without a row, and the graph of 20,000 fills whole batches.
    for example in ["heat 4 9", "cg 200 1 --exact", "bfs 20000 2"] {
        let [one, three, five] = answers(example);
        assert!(one == three && one == five, "{example}: {one}{three}{five}");
    }
}

#[test]
fn skewed_keys_are_shared_evenly() {
    for (answer, images) in answers("sort 30000 2").iter().zip([1, 3, 5]) {
        let most: usize = answer.split(' ').nth(5).unwrap().parse().unwrap();
        assert!(most < 36_000 / images, "{answer}");
    }
}

#[test]
fn images_may_outnumber_the_work() {
    for example in ["heat 1", "cg 2", "sort 0", "sort 2", "bfs 1"] {
        answer(run(&format!("parweave run --threads-per-node 4 {example}")));
    }
    run("heat 0").assert_refused(&["[SIDE]", "zero"]);
}

#[test]
fn the_twins_give_the_same_answers_in_more_lines() {
    let root = env!("CARGO_MANIFEST_DIR");
    let lines = |path: &str| {
        let text = std::fs::read_to_string(path).unwrap();
        text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('/')).count()
    };
    for (name, arguments) in [("heat", "40 9"), ("cg", "200"), ("sort", "3000"), ("bfs", "3000")] {
        let source = format!("{root}/benches/twins/{name}.c");
        assert!(lines(&format!("{root}/runtime/examples/{name}.rs")) <= lines(&source), "{name} is longer");
        // The twins do not use our build, so one MPI is enough.
        if cfg!(feature = "mpi") && !is_mpich() {
            let twin = format!("{}/twin-{name}", env!("CARGO_TARGET_TMPDIR"));
            let built =
                Outcome::of(command("mpicc.openmpi -Wall -Werror").args([&source, "-lm", "-o", &twin]));
            assert_eq!(built.status, Some(0), "{built:#?}");
            let theirs = Outcome::of(command("parweave run --nodes 2").arg(twin).args(arguments.split(' ')));
            let ours = run(&format!("parweave run --threads-per-node 2 {name} {arguments}"));
            assert_eq!(answer(ours).lines().next(), answer(theirs).lines().next());
        }
    }
}

#[test]
fn a_batch_for_no_image_names_its_line() {
    let ended = parweave::Config::default().threads_per_node(1).run(|image| {
        let handlers = parweave::Handlers::new().on_batched(|(), _, _: u8| {});
        image.serve(&mut (), handlers, |active| active.batched(|batch| batch.send(1, 0u8)));
    });
    let message = ended.unwrap_err().to_string();
    assert!(message.contains("image 1 is not in a job of 1") && message.contains(file!()), "{message}");
}
