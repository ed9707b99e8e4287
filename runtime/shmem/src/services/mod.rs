//! The table of services through which C enters, and what each does for its PE.
//!
//! # Safety of services
//! A service that is `unsafe` trusts a pointer that is neither null nor meant to be symmetric to be
//! valid for what the C function's specification does with it. Symmetric addresses are checked.

mod access;
mod addresses;
mod allocation;
mod collective;
mod ending;
mod lock;
mod options;
mod printing;
mod teams;
mod watch;

pub(crate) use ending::{STATUS, end_process};

use crate::abi::*;
use crate::getopt::Scan;
use crate::pe::Pe;
use std::ffi::{c_int, c_long};
use std::panic::{AssertUnwindSafe, catch_unwind};

// These are read in `abi`.
macro_rules! constants {
    ($($declarations:tt)*) => {};
}

macro_rules! enums {
    ($($declarations:tt)*) => {};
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

include!("../declarations.rs");
