//! The suite's table: a row for each size, and a column for each operation.

use super::trial::Times;
use crate::bench::operation::Operation;
use crate::bench::units::format_bytes;

pub fn heading() -> String {
    line("size", Operation::ALL.iter().map(|operation| operation.name().to_owned()))
}

pub fn row(bytes: usize, times: &[Times]) -> String {
    let cell = |times: &Times| {
        format!("{:>5}/{:<4}", three_digits(times.serial_us), three_digits(times.overlapped_us))
    };
    line(&format_bytes(bytes), times.iter().map(cell))
}

fn line(size: &str, cells: impl Iterator<Item = String>) -> String {
    let cells: String = cells.map(|cell| format!(" {cell:^11}")).collect();
    format!("{size:>9}{}", cells.trim_end())
}

fn three_digits(value: f64) -> String {
    let decimals = match value {
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_whatever_the_times() {
        let slashes = |serial_us, overlapped_us| {
            let row = row(4096, &[Times { serial_us, overlapped_us }; 7]);
            row.match_indices('/').map(|(column, _)| column).collect::<Vec<_>>()
        };
        for (serial_us, overlapped_us) in [(9.999, 99.99), (123.4, 0.004), (54321.0, 54321.0)] {
            assert_eq!(slashes(serial_us, overlapped_us), slashes(1.0, 1.0));
        }
    }
}
