//! The `parweave` command.

fn main() {}
