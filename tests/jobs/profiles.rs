use crate::harness::{can_run, fails, outcomes, succeeds};
use parweave::{Handlers, Image, Sum};
use serde_json::Value;
use std::time::Duration;

/// Image 1 is late for a barrier by 200 ms, in a job of three.
fn program(image: &Image) {
    let world = image.world();
    std::thread::sleep(Duration::from_millis(if image.rank() == 1 { 200 } else { 0 }));
    world.barrier();
    for len in [1, 1, 100_000] {
        world.reduce_all_in_place(&mut vec![0u32; len], Sum);
    }
    drop(world.grid(None, None));
    let handlers = Handlers::new().on(|_: &mut (), context, _: u64| context.reply(0u8)).on(|_, _, _: u8| ());
    image.serve(&mut (), handlers, |active| active.send(0, 0u64));
    if image.rank() == 2 {
        let handle = world.handle();
        std::thread::scope(|threads| _ = threads.spawn(|| handle.send(&[0u8], 2, 1)));
    }
    let array = world.allocate::<u64>(2).unwrap();
    array.put(&[1], 0, 0);
    array.get(&mut [0], 2, 0);
    array.atomic(1, 1).add(1);
    match image.rank() {
        0 => world.send(&[0u8; 10], 2, 0),
        2 => _ = world.receive(&mut [0u8; 99], 0, 0),
        _ => {}
    }
}

#[test]
fn a_profile_counts_each_line_and_finds_the_slow_image() {
    for job in succeeds(&["1x3 profile", "2x1,2 profile"], |image| program(image)) {
        let rows = |operation: &str| {
            Vec::from_iter(job.stderr.lines().filter_map(|line| {
                Some(Vec::from_iter(line.strip_prefix(&format!("  {operation}  "))?.split_whitespace()))
            }))
        };
        let counts = |operation| {
            std::collections::BTreeSet::from_iter(rows(operation).iter().map(|row| row[..2].join(" ")))
        };
        assert_eq!(job.stderr.matches("profile of 3 images").count(), 1, "{}", job.stderr);
        assert_eq!(counts("reduce_all"), ["9 1200024".into()].into(), "{}", job.stderr);
        assert_eq!(counts("active send"), ["3 24".into(), "3 3".into()].into());
        assert_eq!(
            (counts("receive"), counts("grid").len(), counts("split").len()),
            (["1 10".into()].into(), 1, 0)
        );
        assert!(["put", "get", "atomic"].iter().all(|operation| counts(operation) == ["3 24".into()].into()));
        let barrier = &rows("barrier")[0];
        let waited = humantime::parse_duration(&barrier[3].replace('µ', "u")).unwrap();
        assert!(
            waited > Duration::from_millis(150) && barrier[4] == "tests/jobs/profiles.rs:10:11",
            "{barrier:?}"
        );
        assert!(job.stderr.contains("waited for most: image 1."), "{}", job.stderr);
        let is_one_node = job.layout.starts_with('1');
        assert_eq!(rows("reduce_all")[0].contains(&"posted"), is_one_node);
        assert_eq!(job.stderr.contains("messages: 0 from node 0\n"), is_one_node);
        assert_eq!(job.stderr.contains(" from node 1"), !is_one_node);
    }
}

#[test]
fn a_trace_has_a_track_for_each_image() {
    let path = std::env::temp_dir().join(format!("Trace-{}.JSON", std::process::id()));
    for layout in ["1x3", "2x1,2"].into_iter().filter(|layout| can_run(layout)) {
        for _ in succeeds(&[&format!("{layout} trace={}", path.display())], |image| program(image)) {
            let trace: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
            let named = |name: &str| {
                Vec::from_iter(
                    trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["name"] == name),
                )
            };
            assert_eq!(
                Vec::from_iter(named("thread_name").iter().map(|event| &event["args"]["name"])),
                ["image 0", "image 1", "image 2", "a thread of image 2"]
            );
            let (barriers, time) = (named("barrier"), |event: &Value, field| event[field].as_f64().unwrap());
            assert!(
                time(barriers[1], "ts") >= 200_000.0 && time(barriers[0], "dur") > time(barriers[1], "dur")
            );
            assert_eq!(named("reduce_all").len(), 9);
            std::fs::remove_file(&path).unwrap();
        }
    }
    fails(&["1x1 trace=/no/such/folder"], &["--trace /no/such/folder: No such file"], |_| unreachable!());
}

#[test]
fn a_job_that_fails_has_its_profile_and_its_trace() {
    let path = std::env::temp_dir().join(format!("failed-{}.json", std::process::id()));
    let layouts =
        ["1x3", "2x1,2", "2x2,1"].map(|layout| format!("{layout} profile trace={}", path.display()));
    let layouts = layouts.iter().filter(|layout| can_run(layout));
    for (layout, fault) in
        layouts.flat_map(|layout| ["deadlock", "panic", "abort"].map(|fault| (layout, fault)))
    {
        for job in outcomes(&[&format!("{layout} FAULT={fault}")], |image| {
            (0..2000).for_each(|_| image.world().barrier());
            std::thread::sleep(Duration::from_millis(if image.rank() == 2 { 300 } else { 0 }));
            match (image.rank(), &*std::env::var("FAULT").unwrap()) {
                (2, "panic") => panic!("on purpose"),
                (2, "abort") => image.abort(3, "on purpose"),
                _ => _ = image.world().receive(&mut [0u8], None, 0),
            }
        }) {
            let has_row =
                |start: [&str; 2]| job.stderr.lines().any(|line| line.split_whitespace().take(2).eq(start));
            let receives = if fault == "deadlock" { 3 } else { 2 };
            assert!(!job.success && job.stderr.matches(fault).count() == 1, "{job:#?}");
            assert!(has_row(["barrier", "6000"]) && has_row(["receive", &receives.to_string()]), "{job:#?}");
            let trace: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
            let count = |name| {
                trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["name"] == name).count()
            };
            assert_eq!((count("barrier"), count("receive")), (6000, receives));
            std::fs::remove_file(&path).unwrap();
        }
    }
    // Nor does one that cannot start leave an empty file.
    fails(&[&format!("1x1 pin=1000 trace={}", path.display())], &["CPU 1000"], |_| unreachable!());
    assert!(!path.exists());
}
