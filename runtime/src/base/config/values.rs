//! Reading and showing the values of settings. A refusal names the limit.

use std::time::Duration;

/// The most images that one node hosts.
pub(crate) const MAX_IMAGES: usize = 4096;
/// The size of the C library's affinity mask, and so one past the highest CPU that can be pinned to.
pub(crate) const MAX_CPUS: usize = 1024;

pub(super) fn read_count(text: &str, limit: usize) -> Result<usize, String> {
    let count = text.trim().parse().ok().filter(|count| (1..=limit).contains(count));
    count.ok_or_else(|| format!("must be a whole number from 1 to {limit}"))
}

pub(super) fn read_threads(text: &str) -> Result<Vec<usize>, String> {
    match text {
        "auto" => Ok(Vec::new()),
        counts => counts.split(',').map(|count| read_count(count, MAX_IMAGES)).collect(),
    }
}

pub(super) fn show_threads(counts: &[usize]) -> String {
    match counts {
        [] => "auto".to_owned(),
        counts => counts.iter().map(usize::to_string).collect::<Vec<_>>().join(","),
    }
}

pub(super) fn read_timeout(text: &str) -> Result<Option<Duration>, String> {
    const LIMITS: std::ops::RangeInclusive<Duration> =
        Duration::from_millis(1)..=Duration::from_hours(365 * 24);
    if matches!(text, "none" | "off" | "never") {
        return Ok(None);
    }
    let timeout = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    match timeout {
        Some(timeout) if LIMITS.contains(&timeout) => Ok(Some(timeout)),
        _ => Err("must be a time from 1ms to 365 days, such as 90, 30s or 2m, or none".to_owned()),
    }
}

pub(super) fn show_timeout(timeout: Option<Duration>) -> String {
    timeout.map_or("none".to_owned(), |timeout| humantime::format_duration(timeout).to_string())
}

pub(super) fn read_stack_size(text: &str) -> Result<usize, String> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text).ok();
    bytes
        .filter(|bytes| (64 << 10..=64 << 30).contains(bytes))
        .and_then(|bytes| usize::try_from(bytes).ok())
        .ok_or_else(|| "must be a size from 64KiB to 64GiB, such as 512k or 16MiB".to_owned())
}

/// Exact, unlike a size rounded for display: other processes read it back.
pub(super) fn show_size(bytes: usize) -> String {
    let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
    match units.into_iter().find(|&(unit, _)| bytes >= unit && bytes.is_multiple_of(unit)) {
        Some((unit, name)) => format!("{}{name}", bytes / unit),
        None => bytes.to_string(),
    }
}

pub(super) fn read_switch(text: &str) -> Result<bool, String> {
    match text {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err("must be true or false (or 1, yes, on; 0, no, off)".to_owned()),
    }
}
