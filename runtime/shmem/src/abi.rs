//! The types and constants that C and Rust share.

use std::ffi::c_int;

/// A `shmem_team_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct TeamId(pub usize);

impl TeamId {
    pub const INVALID: Self = Self(0);
    pub const WORLD: Self = Self(1);
    pub const SHARED: Self = Self(2);
}

/// A `shmem_ctx_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct ContextId(pub usize);

impl ContextId {
    pub const INVALID: Self = Self(0);
    pub const DEFAULT: Self = Self(1);
}

/// A `shmem_team_config_t`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct TeamConfig {
    pub contexts: c_int,
}

/// Combines the second element into the first, for the types that only C has. Neither need be aligned.
pub(crate) type Combiner = Option<unsafe extern "C" fn(*mut u8, *const u8)>;

macro_rules! constants {
    ($($name:ident = $value:literal,)*) => {$(pub(crate) const $name: c_int = $value;)*};
}

macro_rules! enums {
    ($($name:ident { $($variant:ident),* })*) => {$(
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[repr(C)]
        #[allow(dead_code, reason = "C makes the values")]
        pub(crate) enum $name { $($variant),* }
    )*};
}

// The services are read in `services`.
macro_rules! services {
    ($($declarations:tt)*) => {};
}

include!("declarations.rs");
