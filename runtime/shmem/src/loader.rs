//! Loads one more copy of a program into this process.

use crate::pe::Pe;
use crate::program::Program;
use crate::services::Services;
use rustix::fs::{MemfdFlags, memfd_create};
use std::ffi::{CStr, CString, c_char, c_int};
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

/// What a copy's `parweave_start` is given. `start.c` declares the same.
#[repr(C)]
pub(crate) struct Start {
    pub pe: &'static Pe,
    pub services: &'static Services,
    pub argc: c_int,
    pub argv: *mut *mut c_char,
    pub constructors: [*mut u8; 2],
    pub destructors: [*mut u8; 2],
    /// The C library's standard input, output and error.
    pub streams: [*mut libc::FILE; 3],
    pub rank: c_int,
    pub size: c_int,
    /// Whether the PE writes to those streams itself, because it has the process to itself.
    pub is_alone: bool,
}

/// A loaded copy. It is never unloaded.
#[derive(Clone, Copy)]
pub(crate) struct Copy {
    base: usize,
    /// Runs the program, and returns when the job has ended.
    pub start: unsafe extern "C" fn(&Start),
}

impl Copy {
    /// The copy of the node's `index`-th image.
    pub fn load(program: &Program, index: usize) -> Result<Self, String> {
        // The file itself comes first, which debuggers can read and where `$ORIGIN` finds libraries.
        static FIRST: OnceLock<Result<Copy, String>> = OnceLock::new();
        let first = FIRST.get_or_init(|| Self::open(program.path.as_os_str().as_bytes())).clone()?;
        if index == 0 {
            return Ok(first);
        }
        let copy = || {
            let mut file = File::from(memfd_create(format!("pe {index}"), MemfdFlags::CLOEXEC)?);
            file.write_all(program.loaded_bytes()).map(|()| file)
        };
        let file = copy().map_err(|error| error.to_string())?;
        // The loader knows a file by its path, and descriptors are used again. So each copy spells it differently.
        let spelling = format!("{index:b}").replace('0', "/").replace('1', "./");
        Self::open(format!("/proc/self/fd/{spelling}{}", file.as_raw_fd()).as_bytes())
    }

    fn open(path: &[u8]) -> Result<Self, String> {
        let path = CString::new(path).map_err(|error| error.to_string())?;
        // SAFETY: valid strings and results. `start.c` defines the function with this type.
        unsafe {
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
            let start =
                if handle.is_null() { handle } else { libc::dlsym(handle, c"parweave_start".as_ptr()) };
            if start.is_null() {
                return Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into_owned());
            }
            let mut found: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(start, &mut found);
            let start = std::mem::transmute::<*mut libc::c_void, unsafe extern "C" fn(&Start)>(start);
            Ok(Self { base: found.dli_fbase.expose_provenance(), start })
        }
    }

    pub fn addresses(self, offsets: Range<usize>) -> Range<*mut u8> {
        let address = |offset| std::ptr::with_exposed_provenance_mut(self.base + offset);
        address(offsets.start)..address(offsets.end)
    }
}
