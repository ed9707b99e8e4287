//! The Rust side of `declarations.rs`: the table of services through which C enters.
//!
//! # Safety of services
//! A service that is `unsafe` trusts a pointer that is neither null nor meant to be symmetric to be
//! valid for what the C function's specification does with it. Symmetric addresses are checked.

use crate::getopt::Scan;
use crate::pe::Pe;
use std::ffi::{c_int, c_long};
use std::panic::{AssertUnwindSafe, catch_unwind};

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

macro_rules! services {
    ($($when:ident fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        #[repr(C)]
        pub(crate) struct Services {
            $($name: unsafe extern "C" fn(&Pe, u64, $($type),*) $(-> $result)?,)*
        }

        pub(crate) static SERVICES: Services = Services {$(
            $name: {
                unsafe extern "C" fn $name(pe: &Pe, caller: u64, $($argument: $type),*) $(-> $result)? {
                    parweave::foreign::set_caller(caller);
                    let call = AssertUnwindSafe(
                        #[inline(always)]
                        || {
                            services!(@check $when pe);
                            // SAFETY: the program answers for its pointers.
                            #[allow(unused_unsafe)]
                            unsafe { pe.$name($($argument),*) }
                        },
                    );
                    // A failed job unwinds, which must stop before the frames of C.
                    catch_unwind(call).unwrap_or_else(|_| pe.fail())
                }
                $name
            },
        )*};
    };
    (@check anytime $pe:ident) => {};
    (@check running $pe:ident) => { $pe.check_running() };
}

include!("declarations.rs");
