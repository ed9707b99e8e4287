//! Misuse that must not compile, and the errors that refuse it.
//!
//! A case is a function in a file of `misuse/`. After adding one, run this test with `TRYBUILD=overwrite`,
//! and check that the `.stderr` file has gained the error that was meant.

// Trybuild compiles the dependencies again, so only the build that has the fewest runs it.
#![cfg(not(any(feature = "mpi", loom)))]

#[test]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
