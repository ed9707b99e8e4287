//! `getopt` and its kin.

use crate::getopt::Scan;
use crate::locked;
use crate::pe::Pe;
use std::ffi::c_int;

impl Pe {
    pub unsafe fn next_option(&self, scan: *mut Scan) -> c_int {
        let complain = |complaint: String| _ = self.print(libc::STDERR_FILENO, complaint.as_bytes());
        // SAFETY: `getopt.c` passes its own scan, with the program's arguments.
        unsafe { locked(&self.scanner).next_option(&mut *scan, complain) }
    }
}
