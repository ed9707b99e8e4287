//! The `parweave` command.

mod layout;

fn main() {}
