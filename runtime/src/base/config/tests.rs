use std::time::Duration;

use clap::{Args, Command, FromArgMatches};

use super::{Config, Pin, SETTINGS};

fn parse(flags: &[&str]) -> Result<Config, String> {
    let command = Config::augment_args(Command::new("test").no_binary_name(true));
    let matches = command.mut_args(|argument| argument.env(None)).try_get_matches_from(flags);
    matches.and_then(|matches| Config::from_arg_matches(&matches)).map_err(|error| error.to_string())
}

#[test]
fn values_are_read_as_people_type_them() {
    let default = Config::default;
    for (flag, expected) in [
        ("--threads-per-node= 4 ", default().threads_per_node(4)),
        ("--threads-per-node=3, 1,2", default().threads_by_node([3, 1, 2])),
        ("--threads-per-node=Auto", default()),
        ("--threads-per-node=", default()),
        ("--pin=SPREAD", default().pin(Pin::Spread)),
        ("--pin=6, 0 - 2,6", default().pin(Pin::Cpus(vec![6, 0, 1, 2, 6]))),
        ("--stack-size=64k", default().stack_size(64 << 10)),
        ("--stack-size=64 KiB", default().stack_size(64 << 10)),
        ("--stack-size=1.5MB", default().stack_size(3 << 19)),
        ("--stall-timeout=90", default().stall_timeout(Duration::from_secs(90))),
        ("--stall-timeout=0.5", default().stall_timeout(Duration::from_millis(500))),
        ("--stall-timeout=2M", default().stall_timeout(Duration::from_secs(120))),
        ("--stall-timeout=1 min 30 s", default().stall_timeout(Duration::from_secs(90))),
        ("--flat", default().flat(true)),
        ("--flat=No", default()),
    ] {
        assert_eq!(parse(&[flag]), Ok(expected), "{flag}");
    }
}

#[test]
fn absurd_flags_are_refused_with_their_limit() {
    for (flag, value, limit) in [
        ("--threads-per-node", "0", "1 to 4096"),
        ("--threads-per-node", "-1", "1 to 4096"),
        ("--threads-per-node", "2,1000000000", "1 to 4096"),
        ("--cores-per-image", "0", "1 to 1024"),
        ("--pin", "9999", "0 to 1023"),
        ("--pin", "0-99999999999999999999", "0 to 1023"),
        ("--pin", "3-1", "backwards"),
        ("--pin", "0-1023,0-1023,0-1023,0-1023,0", "at most 4096"),
        ("--stack-size", "99999999999999999999G", "64KiB to 64GiB"),
        ("--stall-timeout", "0", "1ms to 365 days"),
        ("--stall-timeout", "1e300", "1ms to 365 days"),
        ("--stall-timeout", "nan", "1ms to 365 days"),
    ] {
        let refusal = parse(&[flag, value]).unwrap_err();
        assert!(refusal.contains(flag) && refusal.contains(limit), "{refusal}");
    }
}

#[test]
fn built_values_have_the_same_limits() {
    let default = Config::default;
    assert_eq!(default().validate(), Ok(()));
    for (config, flag) in [
        (default().threads_per_node(0), "--threads-per-node"),
        (default().threads_per_node(4097), "--threads-per-node"),
        (default().cores_per_image(usize::MAX), "--cores-per-image"),
        (default().pin(Pin::Cpus(vec![])), "--pin"),
        (default().pin(Pin::Cpus(vec![usize::MAX, 0])), "--pin"),
        (default().stack_size(0), "--stack-size"),
        (default().stall_timeout(Duration::MAX), "--stall-timeout"),
    ] {
        let refusal = config.validate().unwrap_err().to_string();
        assert!(refusal.starts_with(flag), "{refusal}");
    }
}

#[test]
fn variables_carry_every_setting_exactly() {
    let sent = Config::default()
        .threads_by_node([3, 1])
        .cores_per_image(2)
        .pin(Pin::Cpus(vec![4, 5, 6, 0]))
        .stall_timeout(Duration::new(40 * 86_400 + 61, 7))
        .stack_size(100_001)
        .flat(true);
    let mut received = Config::default();
    for (setting, (_, value)) in SETTINGS.iter().zip(sent.variables()) {
        setting.apply(&mut received, &value).unwrap();
    }
    assert_eq!(received, sent);
}

#[test]
fn nodes_may_differ_only_in_threads_and_listed_cpus() {
    let one = Config::default().threads_per_node(1).pin(Pin::Cpus(vec![0]));
    let other = Config::default().threads_per_node(2).pin(Pin::Cpus(vec![1]));
    assert_eq!(one.shared_settings(), other.shared_settings());
    assert_ne!(one.shared_settings(), other.clone().flat(true).shared_settings());
    assert_ne!(one.shared_settings(), other.pin(Pin::Spread).shared_settings());
}

#[test]
fn a_list_of_counts_must_match_the_nodes() {
    let config = Config::default().threads_by_node([3, 1, 2]);
    assert_eq!(config.images_on(2, 3), Ok(Some(2)));
    assert!(config.images_on(0, 2).unwrap_err().to_string().contains("lists 3 nodes, but the job has 2"));
}

#[test]
fn the_manual_lists_every_setting_as_declared() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/placement.md")).unwrap();
    let row = |setting: &super::declared::Setting| {
        let (flag, variable, default) = (setting.flag, setting.variable, setting.default_text());
        format!("| `--{flag}` | `{variable}` | `{default}` | {} |\n", setting.help)
    };
    let table: String = SETTINGS.iter().map(row).collect();
    assert!(manual.contains(&table), "the table of settings in docs/placement.md should read:\n{table}");
}
