//! Makes every program that links this crate load the MPI and the hwloc that it was built with.
//!
//! Cargo passes a dependency's libraries on to a program, but no linker options, and so no run path.
//! We therefore link a stub whose soname is the real library's full path. The linker records that name
//! as needed, and the loader opens it as a path. The stub itself is never loaded.

fn main() {
    println!("cargo::rerun-if-env-changed=PARWEAVE_ANY_MPI");
    #[cfg(any(feature = "mpi", feature = "hwloc"))]
    if std::env::var_os("PARWEAVE_ANY_MPI").is_none_or(|value| value.is_empty()) {
        libraries::record();
    }
}

#[cfg(any(feature = "mpi", feature = "hwloc"))]
mod libraries;
