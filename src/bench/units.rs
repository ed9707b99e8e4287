//! Sizes, counts and times as people type and read them.

use std::time::Duration;

/// Parses `4096`, `64k` or `64KiB`, and refuses less than `LEAST` bytes. All units are binary.
pub fn parse_bytes<const LEAST: usize>(text: &str) -> Result<usize, String> {
    let bytes = match parse_size::Config::new().with_binary().parse_size(text) {
        Ok(bytes) => usize::try_from(bytes).ok(),
        Err(parse_size::Error::PosOverflow) => None,
        Err(_) => return Err("expected a size such as 4096, 64k or 4MiB".into()),
    };
    match bytes {
        None => Err("the size is too large".into()),
        Some(bytes) if bytes < LEAST => Err(format!("the least size is {}", format_bytes(LEAST))),
        Some(bytes) => Ok(bytes),
    }
}

/// Parses a count of at least `LEAST`.
pub fn parse_count<const LEAST: u32>(text: &str) -> Result<u32, String> {
    parse_count_up_to::<LEAST, { u32::MAX }>(text)
}

/// Parses a count from `LEAST` to `MOST`.
pub fn parse_count_up_to<const LEAST: u32, const MOST: u32>(text: &str) -> Result<u32, String> {
    let count = text.parse().ok().filter(|count| (LEAST..=MOST).contains(count));
    count.ok_or_else(|| format!("expected a whole number from {LEAST} to {MOST}"))
}

/// Parses `30s` or `10m`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    duration.ok_or_else(|| "expected a time such as 90, 30s or 10m".into())
}

/// Writes a size exactly, in the largest unit that divides it.
pub fn format_bytes(bytes: usize) -> String {
    let units = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)];
    let fitting = units.into_iter().find(|&(_, unit)| bytes >= unit && bytes.is_multiple_of(unit));
    let (name, unit) = fitting.unwrap_or(("B", 1));
    format!("{} {name}", bytes / unit)
}

/// Writes `1 node` or `2 nodes`.
pub fn format_count(count: impl ToString, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// Drops the digits that are only noise, so that CSV and JSON stay readable.
pub fn round_to(value: f64, decimals: i32) -> f64 {
    let scale = 10_f64.powi(decimals);
    (value * scale).round() / scale
}

/// The mean time of a call in microseconds, to the nanosecond.
pub fn microseconds_each(seconds: f64, calls: u32) -> f64 {
    round_to(seconds * 1e6 / f64::from(calls), 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_size_is_binary() {
        for text in ["65536", "64k", "64K", "64kB", "64KiB", "64 KiB"] {
            assert_eq!(parse_bytes::<4>(text), Ok(65536), "{text}");
        }
    }

    #[test]
    fn bad_sizes_are_refused() {
        for text in ["", "k", "-8", "3", "12 pages", "99999999999999999999"] {
            assert!(parse_bytes::<4>(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_written_exactly() {
        assert_eq!(
            [0, 4, 1536, 32 << 10, 4 << 20].map(format_bytes),
            ["0 B", "4 B", "1536 B", "32 KiB", "4 MiB"]
        );
    }
}
