//! Which MPI this build has the headers of, and which one a version text names.

use std::fmt;

/// An implementation, with its major version where a change of that may change its interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Identity {
    OpenMpi(u32),
    Mpich(u32),
    Intel,
    /// One whose text says only that it comes from MPICH.
    LikeMpich,
}

impl Identity {
    #[cfg(not(test))]
    pub fn of_headers() -> Option<Self> {
        // The bindings' constants hide these, where `mpi.h` defines them.
        #[allow(dead_code)]
        const OMPI_MAJOR_VERSION: u32 = 0;
        #[allow(dead_code)]
        const MPICH_NUMVERSION: u32 = 0;
        #[allow(dead_code)]
        const I_MPI_NUMVERSION: u64 = 0;
        let versions = {
            #[allow(unused_imports)]
            use mpi::ffi::*;
            (OMPI_MAJOR_VERSION, MPICH_NUMVERSION / 10_000_000, I_MPI_NUMVERSION)
        };
        match versions {
            (major @ 1.., ..) => Some(Self::OpenMpi(major)),
            (.., 1..) => Some(Self::Intel),
            (_, major @ 1.., _) => Some(Self::Mpich(major)),
            _ => None,
        }
    }

    pub fn named_in(version: &str) -> Option<Self> {
        let major = |start| version.strip_prefix(start)?.trim_start().split('.').next()?.parse().ok();
        let has = |name| version.contains(name);
        (major("Open MPI v").map(Self::OpenMpi))
            .or_else(|| major("MPICH Version:").map(Self::Mpich))
            .or_else(|| has("Intel(R) MPI").then_some(Self::Intel))
            .or_else(|| (has("MPICH") || has("MVAPICH")).then_some(Self::LikeMpich))
    }

    /// Whether a program built with this one may use `loaded`. With `any`, the kind of handles is all that counts.
    pub fn accepts(self, loaded: Self, any: bool) -> bool {
        let is_open_mpi = |identity| matches!(identity, Self::OpenMpi(_));
        is_open_mpi(self) == is_open_mpi(loaded) && (any || self == loaded || loaded == Self::LikeMpich)
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OpenMpi(major) => write!(f, "Open MPI {major}"),
            Self::Mpich(major) => write!(f, "MPICH {major}"),
            Self::Intel => f.write_str("Intel MPI"),
            Self::LikeMpich => f.write_str("a derivative of MPICH"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Identity::{self, *};

    #[test]
    fn a_build_accepts_its_own_mpi_and_on_request_its_relatives() {
        for (built, loaded, by_default, with_any) in [
            (OpenMpi(4), "Open MPI v4.1.4, package: Debian OpenMPI", true, true),
            (OpenMpi(5), "Open MPI v4.1.4, package: Debian OpenMPI", false, true),
            (OpenMpi(4), "MPICH Version:\t4.0.2\n", false, false),
            (OpenMpi(4), "MVAPICH2 Version      :\t2.3.7\n", false, false),
            (Mpich(5), "MPICH Version:      5.0.2\n", true, true),
            (Mpich(5), "Intel(R) MPI Library 2021.19 for Linux* OS\n", false, true),
            (Mpich(3), "MPI VERSION    : CRAY MPICH version 8.1.28.29 (ANL base 3.4a2)\n", true, true),
            (Intel, "Intel(R) MPI Library 2021.19 for Linux* OS\n", true, true),
        ] {
            let accepts = |any| built.accepts(Identity::named_in(loaded).unwrap(), any);
            assert_eq!((accepts(false), accepts(true)), (by_default, with_any), "{built} with {loaded}");
        }
    }
}
