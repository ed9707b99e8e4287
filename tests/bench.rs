//! `parweave bench`, run as a user runs it.

#[allow(dead_code, reason = "the helpers for the probe program are not needed here")]
mod probing;

use std::process::Command;
use std::time::{Duration, Instant};

use probing::Outcome;
use serde_json::Value;

const OPERATIONS: [&str; 7] =
    ["broadcast", "scatter", "gather", "gather_all", "exchange", "reduce", "reduce_all"];
const BARRIER_KINDS: [&str; 7] = ["named", "anonymous", "mixed", "unnamed", "team", "non_blocking", "node"];
const COLLECT_HEADER: &str = "bytes,mean_us,min_us,max_us,iterations";
const ONE_IMAGE: &str = "--threads-per-node 1";

fn layouts() -> Vec<&'static str> {
    let mut layouts = vec![ONE_IMAGE, "--threads-per-node 3"];
    if cfg!(feature = "mpi") {
        layouts.extend(["--nodes 2 --threads-per-node 2", "--nodes 2 --threads-per-node 2 --flat"]);
    }
    layouts
}

fn command(arguments: &str) -> Command {
    probing::command(&format!("parweave bench {arguments}"))
}

fn run(arguments: &str) -> Outcome {
    Outcome::of(&mut command(arguments))
}

/// The standard output and standard error of a run that must succeed.
fn succeed(arguments: &str) -> (String, String) {
    let Outcome { status, stdout, stderr } = run(arguments);
    assert_eq!(status, Some(0), "{arguments}\n{stdout}\n{stderr}");
    assert!(!stdout.contains('\x1b') && !stderr.contains('\x1b'), "{arguments}: drew a bar on a pipe");
    (stdout, stderr)
}

/// The fields of each CSV row, after checking the header.
fn csv_rows(arguments: &str, header: &str) -> Vec<Vec<String>> {
    let (stdout, _) = succeed(&format!("{arguments} --format csv"));
    let mut lines = stdout.lines();
    assert_eq!(lines.next(), Some(header), "{arguments}");
    lines.map(|line| line.split(',').map(str::to_owned).collect()).collect()
}

fn json(arguments: &str) -> Value {
    serde_json::from_str(&succeed(&format!("{arguments} --format json")).0).unwrap()
}

fn is_time(field: &str) -> bool {
    field.parse::<f64>().is_ok_and(|time| time.is_finite() && time > 0.0)
}

#[test]
fn collectives_time_every_operation_size_and_section() {
    let header = "section,entry,exit,operation,bytes,serial_us,overlapped_us";
    let sections = "A,no,no B,no,my C,no,all D,my,no E,my,my F,my,all G,all,no H,all,my I,all,all";
    let mut expected = Vec::new();
    for section in sections.split(' ') {
        for bytes in [4, 512, 65536] {
            expected.extend(OPERATIONS.map(|operation| format!("{section},{operation},{bytes}")));
        }
    }
    for layout in layouts() {
        let work = "--max-bytes 64k --growth 128 --rounds 1 --calls 2 --iterations 3";
        let rows = csv_rows(&format!("collectives {work} {layout}"), header);
        assert_eq!(rows.iter().map(|row| row[..5].join(",")).collect::<Vec<_>>(), expected, "{layout}");
        assert!(rows.iter().all(|row| is_time(&row[5]) && is_time(&row[6])), "{layout}: {rows:?}");
    }
}

#[test]
fn the_collectives_table_is_abridged_only_for_several_sections() {
    let count = |options: &str| {
        let (table, _) =
            succeed(&format!("collectives --threads-per-node 2 --max-bytes 64 --calls 2 {options}"));
        let rows = table.lines().filter(|line| line.matches('/').count() == OPERATIONS.len());
        (table.matches("PASS").count(), rows.count())
    };
    assert_eq!(count("--sections ai"), (2, 6));
    assert_eq!(count("--sections ai --all-sizes"), (2, 10));
    assert_eq!(count("--sections E"), (1, 5));
    assert_eq!(count("--iterations 0"), (9, 0));
}

#[test]
fn untimed_collectives_have_null_times_in_json() {
    let report = json("collectives --threads-per-node 2 --sections B --max-bytes 4 --iterations 0");
    let results = OPERATIONS.map(|operation| {
        serde_json::json!({"section": "B", "entry": "no", "exit": "my", "operation": operation, "bytes": 4,
            "serial_us": null, "overlapped_us": null})
    });
    let expected = serde_json::json!({"suite": "collectives", "nodes": 1, "images": 2, "passed": true, "results": results});
    assert_eq!(report, expected);
}

#[test]
fn a_memory_shortage_shrinks_the_work_and_says_so() {
    let collectives = "collectives --threads-per-node 2 --sections E --max-bytes 1k --iterations 0";
    for (arguments, warning) in [
        (
            format!("{collectives} --memory-limit 200k"),
            "9 sizes up to 1 KiB, each checked in 4 rounds of 25 calls",
        ),
        (
            format!("{collectives} --memory-limit 2k"),
            "7 sizes up to 256 B, each checked in 100 rounds of 1 call",
        ),
        ("yardstick gather --threads-per-node 2 --memory-limit 1k".into(), "leaving out sizes from 512 B"),
        ("collect --threads-per-node 2 -i 1 -M 1k".into(), "leaving out sizes from 256 B"),
        ("collect --threads-per-node 2 -i 1 -M 1k --uneven".into(), "leaving out sizes from 128 B"),
    ] {
        let (_, stderr) = succeed(&arguments);
        assert!(stderr.contains(warning), "{arguments}: {stderr}");
    }
}

#[test]
fn a_failed_run_exits_non_zero_and_says_so_in_json() {
    for layout in layouts() {
        let outcome = run(&format!("collectives --memory-limit 7 --format json {layout}"));
        // MPICH's launcher may kill the slower node, report that one's status, and append a banner.
        let failed = outcome.status.is_some_and(|status| status != 0);
        assert!(failed && outcome.stderr.contains("no size fits"), "{outcome:#?}");
        let json = serde_json::Deserializer::from_str(&outcome.stdout).into_iter::<Value>().next();
        assert_eq!(json.unwrap().unwrap()["passed"], false);
    }
}

#[test]
fn results_that_cannot_be_written_fail_the_run() {
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let outcome = Outcome::of(command("barrier --threads-per-node 2").stdout(full));
    assert!(outcome.status == Some(1) && outcome.stderr.contains("cannot print the results"), "{outcome:#?}");
}

#[test]
fn a_terminal_gets_a_progress_bar_even_through_a_launcher() {
    for layout in layouts() {
        let line = format!("stty cols 100 rows 24; \"$PROGRAM\" bench barrier --iterations 50 {layout}");
        let mut terminal = probing::command("script --quiet --return /dev/null --command");
        terminal.arg(line).env("PROGRAM", env!("CARGO_BIN_EXE_parweave")).env("TERM", "xterm");
        let outcome = Outcome::of(&mut terminal);
        assert!(outcome.status == Some(0) && outcome.stdout.contains("]   0%"), "{layout}: {outcome:#?}");
    }
}

#[test]
fn barrier_times_every_kind_in_every_manner() {
    for layout in layouts() {
        for manner in ["", "--try --pollers 2", "--blocking"] {
            let arguments = format!("barrier --iterations 50 {manner} {layout}");
            let rows = csv_rows(&arguments, "kind,iterations,total_seconds,mean_us");
            assert_eq!(rows.iter().map(|row| &row[0]).collect::<Vec<_>>(), BARRIER_KINDS, "{arguments}");
            assert!(rows.iter().all(|row| row[1] == "50" && is_time(&row[3])), "{arguments}: {rows:?}");
        }
    }
}

#[test]
fn collect_times_every_size_with_equal_and_unequal_pieces() {
    let expected: Vec<_> = (2..=17).map(|power| (1 << power).to_string()).collect();
    for layout in layouts().into_iter().filter(|&layout| layout != ONE_IMAGE) {
        for pieces in ["", "--uneven"] {
            let arguments = format!("collect -m 128k -i 3 --warm-up 1 {pieces} {layout}");
            let rows = csv_rows(&arguments, COLLECT_HEADER);
            assert_eq!(rows.iter().map(|row| row[0].clone()).collect::<Vec<_>>(), expected, "{arguments}");
            for row in rows {
                let [mean, min, max] = [1, 2, 3].map(|column| row[column].parse::<f64>().unwrap());
                assert!(0.0 < min && min <= mean && mean <= max && row[4] == "3", "{arguments}: {row:?}");
            }
        }
    }
}

#[test]
fn collect_starts_at_the_size_asked_for() {
    let report = json("collect --threads-per-node 2 -m 12:50 -i 1");
    let sizes: Vec<_> = report["results"].as_array().unwrap().iter().map(|result| &result["bytes"]).collect();
    assert_eq!(sizes, [12, 24, 48]);
}

#[test]
fn the_collect_table_has_the_extremes_only_when_full() {
    let columns = |options: &str| {
        let (table, _) = succeed(&format!("collect --threads-per-node 2 --max-bytes 4 -i 1 {options}"));
        let figures = table.lines().last().unwrap().split_once("4 B").unwrap().1;
        (table.contains("max us"), figures.split_whitespace().count())
    };
    assert_eq!([columns(""), columns("-f")], [(false, 1), (true, 4)]);
}

#[test]
fn collect_prints_its_version_and_lists_its_options() {
    assert_eq!(succeed("collect -v").0, format!("parweave {}\n", env!("CARGO_PKG_VERSION")));
    let (help, _) = succeed("collect -h");
    assert!(["-m,", "-i,", "-M,", "-f,", "-v,"].iter().all(|option| help.contains(option)), "{help}");
}

#[test]
fn collect_fails_on_sizes_that_no_memory_holds() {
    let outcome = run("collect --threads-per-node 2 -m 4EiB:15EiB");
    assert!(outcome.status == Some(1) && outcome.stderr.contains("no size fits"), "{outcome:#?}");
}

#[test]
fn yardstick_times_pieces_and_sums_on_the_world_and_on_a_sub_team() {
    let pieces = ["collect", "exchange_uneven"].map(|case| (case, [4, 32]));
    let sums =
        ["scan", "reduce_scatter", "exact_sum", "exact_total", "plain_total"].map(|case| (case, [8, 64]));
    let cases = [&[("scatter", [8, 64])], &pieces[..], &sums].concat();
    let names = cases.iter().map(|&(case, _)| case).collect::<Vec<_>>().join(" ");
    let expected: Vec<_> =
        cases.iter().flat_map(|(case, sizes)| sizes.map(|bytes| format!("{case},{bytes}"))).collect();
    for layout in layouts() {
        for team in ["", "--sub-team"] {
            let arguments = format!("yardstick {names} --max-bytes 64 {team} {layout}");
            let rows = csv_rows(&arguments, "case,bytes,ns");
            assert_eq!(
                rows.iter().map(|row| row[..2].join(",")).collect::<Vec<_>>(),
                expected,
                "{arguments}"
            );
            assert!(rows.iter().all(|row| is_time(&row[2])), "{arguments}: {rows:?}");
        }
    }
}

#[test]
fn yardstick_prints_the_rows_of_its_mpi_peer() {
    for layout in layouts() {
        let between_pairs: &[_] = if layout == ONE_IMAGE { &[] } else { &["ping_pong", "flood"] };
        let cases = OPERATIONS.iter().chain(between_pairs);
        let sized = cases.flat_map(|case| [format!("{case},8"), format!("{case},64")]);
        let expected: Vec<_> = std::iter::once("barrier,0".to_owned()).chain(sized).collect();
        let rows = csv_rows(&format!("yardstick --max-bytes 100 {layout}"), "case,bytes,ns");
        assert_eq!(rows.iter().map(|row| row[..2].join(",")).collect::<Vec<_>>(), expected, "{layout}");
        assert!(rows.iter().all(|row| is_time(&row[2])), "{layout}: {rows:?}");
    }
}

#[test]
fn yardstick_runs_only_the_cases_named() {
    let report = json("yardstick active_ping_pong reduce_all barrier --threads-per-node 3 --max-bytes 8");
    let cases: Vec<_> = report["results"].as_array().unwrap().iter().map(|result| &result["case"]).collect();
    assert_eq!(cases, ["barrier", "reduce_all", "active_ping_pong"]);
}

#[test]
fn multisend_reports_a_rate_for_every_variant_thread_count_and_size() {
    let mut expected = Vec::new();
    for variant in ["owner_waits", "one_waits_all"] {
        for threads in [2, 3] {
            expected.extend((2..=21).map(|power| format!("{variant},{threads},{}", 1 << power)));
        }
    }
    expected.extend([8, 64, 512].map(|bytes| format!("windows,2,{bytes}")));
    // Where it can, image 0 has targets both in its own node and in another.
    let layout =
        if cfg!(feature = "mpi") { "--nodes 2 --threads-per-node 2" } else { "--threads-per-node 4" };
    let header = "variant,threads,bytes,ns,messages_per_second";
    let rows = csv_rows(&format!("multisend --threads 2 --rounds 2 {layout}"), header);
    assert_eq!(rows.iter().map(|row| row[..3].join(",")).collect::<Vec<_>>(), expected);
    assert!(rows.iter().all(|row| is_time(&row[3]) && is_time(&row[4])), "{rows:?}");
}

#[test]
fn collectives_take_each_buffer_from_the_place_asked_for() {
    let work = "collectives --threads-per-node 2 --sections E --max-bytes 8 --calls 2 --iterations 0";
    for (options, places) in [
        ("--source out", "sources in private memory, destinations in a symmetric array"),
        ("--source in --destination out", "sources in a symmetric array, destinations in private memory"),
    ] {
        let (table, _) = succeed(&format!("{work} {options}"));
        assert!(table.contains(places) && table.contains("PASS"), "{table}");
    }
}

#[test]
fn yardstick_times_the_one_sided_cases() {
    let layout =
        if cfg!(feature = "mpi") { "--nodes 2 --threads-per-node 1" } else { "--threads-per-node 2" };
    for layout in ["--threads-per-node 3", layout] {
        let arguments = format!("yardstick signal_ping_pong random_updates --max-bytes 64 {layout}");
        let rows = csv_rows(&arguments, "case,bytes,ns");
        let cells: Vec<_> = rows.iter().map(|row| row[..2].join(",")).collect();
        assert_eq!(cells, ["signal_ping_pong,8", "signal_ping_pong,64", "random_updates,8"], "{layout}");
        assert!(rows.iter().all(|row| is_time(&row[2])), "{layout}: {rows:?}");
    }
}

#[test]
fn semaphores_time_every_ping_pong_and_flood() {
    let mut expected = Vec::from(
        ["ping_pong,post,0,1", "flood,post,0,1", "ping_pong,post_n,0,100", "flood,post_n,0,100"]
            .map(String::from),
    );
    let puts = ["put_signal", "put_signal_async", "put_flag", "put_async_flag"];
    for (traffic, puts) in [("ping_pong", &puts[..]), ("flood", &puts[..2])] {
        for put in puts {
            expected.extend((0..=16).map(|power| format!("{traffic},{put},{},1", 1 << power)));
        }
    }
    let layout =
        if cfg!(feature = "mpi") { "--nodes 2 --threads-per-node 1" } else { "--threads-per-node 2" };
    let header = "traffic,method,bytes,count,iterations,total_seconds,mean_us,mib_per_second";
    for layout in ["--threads-per-node 4", layout] {
        let rows = csv_rows(&format!("semaphores --iterations 3 --max-bytes 70000 {layout}"), header);
        assert_eq!(rows.iter().map(|row| row[..4].join(",")).collect::<Vec<_>>(), expected, "{layout}");
        assert!(rows.iter().all(|row| is_time(&row[6]) && row[7].is_empty() == (row[2] == "0")), "{rows:?}");
    }
}

#[test]
fn semaphores_run_only_what_is_selected() {
    let count = |options: &str| {
        let (table, _) =
            succeed(&format!("semaphores --threads-per-node 2 --iterations 3 --max-bytes 1 {options}"));
        ["PASS", "\nping_pong", "\nflood"].map(|word| table.matches(word).count())
    };
    assert_eq!(count("--content sync"), [9, 2, 2]);
    assert_eq!(count("--no-checks --traffic flood"), [0, 0, 4]);
    assert_eq!(count("--no-checks --no-warm-up --signal flag"), [0, 2, 0]);
}

#[test]
fn semaphores_refuse_an_image_without_a_partner() {
    let outcome = run("semaphores --threads-per-node 3");
    assert!(outcome.status == Some(1) && outcome.stderr.contains("an even number of images"), "{outcome:#?}");
}

#[test]
fn a_soak_lasts_its_duration_and_prints_its_figures_once() {
    let start = Instant::now();
    let (table, _) = succeed("multisend one_waits_all --threads-per-node 3 --max-bytes 8 --duration 300ms");
    assert!(start.elapsed() >= Duration::from_millis(300));
    assert_eq!((table.matches("messages per second").count(), table.matches("soak: ").count()), (1, 1));
}

#[test]
fn messages_and_collect_need_a_second_image() {
    for suite in ["multisend", "yardstick flood", "collect"] {
        let outcome = run(&format!("{suite} {ONE_IMAGE}"));
        assert!(
            outcome.status == Some(1) && outcome.stderr.contains("needs at least 2 images"),
            "{outcome:#?}"
        );
    }
}

#[test]
fn bad_arguments_are_refused_once_before_any_launch() {
    for (arguments, complaint) in [
        ("collectives --growth 1", "a number above 1"),
        ("collectives --growth nan", "a number above 1"),
        ("collectives --sections AJ", "letters from A to I"),
        ("collectives --max-bytes 3", "the least size is 4 B"),
        ("collectives --max-bytes lots", "a size such as"),
        ("collectives --rounds 0", "a whole number from 1"),
        ("collectives --iterations -1", "a whole number from 0"),
        ("barrier --iterations -5", "a whole number from 1"),
        ("barrier --try --blocking", "cannot be used with"),
        ("barrier --format xml", "possible values: table, csv, json"),
        ("barrier --pollers -1", "a whole number from 0 to 1024"),
        ("collect -m 3", "the least size is 4 B"),
        ("collect -m 8:", "a size such as"),
        ("collect -m 6:64", "a multiple of 4 bytes"),
        ("collect -m 64:8", "the first size is above the last"),
        ("collect -i 0", "a whole number from 1"),
        ("collect --warm-up -1", "a whole number from 0"),
        ("collect -M 0", "the least size is 1 B"),
        ("multisend --threads 2,0", "a whole number from 1 to 1024"),
        ("multisend --duration -1", "a time such as"),
        ("semaphores --count 65536", "a whole number from 1 to 65535"),
        ("yardstick allreduce", "possible values: barrier, broadcast"),
    ] {
        let Outcome { status, stderr, .. } = run(&format!("{arguments} --nodes 2"));
        assert_eq!((status, stderr.matches(complaint).count()), (Some(2), 1), "{arguments}: {stderr}");
    }
}

#[test]
fn a_plot_has_a_mark_for_each_time_and_words_that_are_text() {
    let file = format!("{}/plot-<&>-{}.svg", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    let nodes = if cfg!(feature = "mpi") { "--nodes 2 --threads-per-node 1" } else { "--threads-per-node 2" };
    // The marks include one for each line in a legend.
    for (suite, marks, words) in [
        (&*format!("yardstick barrier gather --max-bytes 64 {nodes}"), 2 + 1, ["barrier (0 B)", "64 B"]),
        ("collect -m 4:16 -i 2 --threads-per-node 2", 3 * (3 + 1), ["slowest image", "8 B"]),
        ("collectives --sections E --max-bytes 4 --calls 1", 2 * 7 * 2, ["E my/my, overlapped", "scatter"]),
        ("multisend windows --threads 1 --max-bytes 8 --threads-per-node 2", 2, ["windows", "1 thread"]),
    ] {
        let outcome = Outcome::of(command(suite).args(["--plot", &file]));
        assert_eq!(outcome.status, Some(0), "{outcome:#?}");
        let svg = std::fs::read_to_string(&file).unwrap();
        std::fs::remove_file(&file).unwrap();
        assert_eq!(svg.matches("<circle").count(), marks, "{suite}");
        assert!(words.iter().all(|word| svg.contains(&format!("\n{word}\n</text>"))), "{suite}\n{svg}");
    }
}

#[test]
fn a_plot_that_cannot_be_made_is_refused_with_the_cause() {
    run("collect --plot times.png").assert_refused(&["times.png", "must end in .svg"]);
    run("barrier --plot times.svg").assert_refused(&["barriers have no size"]);
    let unwritable = run("collect --plot /nonexistent/times.svg");
    unwritable.assert_refused(&["cannot write the plot to /nonexistent/times.svg", "No such file"]);
    assert_eq!(unwritable.stdout, "");

    let file = format!("{}/no-plot.svg", env!("CARGO_TARGET_TMPDIR"));
    Outcome::of(command("yardstick barrier --plot").arg(&file)).assert_refused(&["nothing to plot"]);
    assert!(!std::path::Path::new(&file).exists());
}
