//! Gives the Rust examples in the README and the manual to `cargo test --doc`.

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}

#[cfg(all(doctest, feature = "mpi"))]
#[doc = include_str!("../docs/collectives.md")]
mod collectives {}

#[cfg(doctest)]
#[doc = include_str!("../docs/errors.md")]
mod errors {}

#[cfg(doctest)]
#[doc = include_str!("../docs/first-program.md")]
mod first_program {}

#[cfg(doctest)]
#[doc = include_str!("../docs/messages.md")]
mod messages {}

#[cfg(doctest)]
#[doc = include_str!("../docs/memory.md")]
mod memory {}

#[cfg(doctest)]
#[doc = include_str!("../docs/teams.md")]
mod teams {}
