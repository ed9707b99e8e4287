//! The wire of a build without MPI. No value of these types exists.
#![allow(unsafe_code)]

use crate::base::error::{Error, ErrorKind};
use crate::base::launch::Launch;
use crate::base::span::{Source, Target};

/// The version of the MPI library in this build: `None`, as it has none. Not collective.
pub fn mpi_library() -> Option<String> {
    None
}

pub(crate) enum Fabric {}
pub(crate) struct Channel(Fabric);
pub(crate) struct Listener(Fabric);
pub(crate) struct Transfer(Fabric);

impl Fabric {
    pub fn connect(launch: Option<Launch>, required: bool) -> Result<Option<Self>, Error> {
        let why = match launch.map(|launch| launch.nodes) {
            None | Some(Some(1)) if !required => return Ok(None),
            None | Some(Some(1)) => "--flat sends everything through MPI",
            Some(_) => "a launcher started it as one of several nodes",
        };
        Err(Error::new(
            ErrorKind::Startup,
            format!("this program was built without the `mpi` feature, but {why}"),
        ))
    }

    pub fn node(&self) -> usize {
        match *self {}
    }

    pub fn nodes(&self) -> usize {
        match *self {}
    }

    pub fn gather(&self, _: &[u8]) -> Vec<Vec<u8>> {
        match *self {}
    }

    pub fn sum<const N: usize>(&self, _: [u64; N]) -> [u64; N] {
        match *self {}
    }

    pub fn takes_threads_at_once(&self) -> bool {
        match *self {}
    }

    pub fn open_channel(&self) -> Channel {
        match *self {}
    }

    pub fn abort(status: i32) -> ! {
        std::process::exit(status)
    }
}

impl Channel {
    pub unsafe fn send(&self, _: usize, _: u32, _: &[Source<'_>], _: bool) -> Transfer {
        match self.0 {}
    }

    pub unsafe fn receive(&self, _: usize, _: u32, _: &[Target<'_>]) -> Transfer {
        match self.0 {}
    }

    pub fn listener(&self, _: u32, _: usize) -> Listener {
        match self.0 {}
    }
}

impl Listener {
    pub fn start(&mut self) {
        match self.0 {}
    }

    pub fn arrival(&mut self) -> Option<usize> {
        match self.0 {}
    }

    pub fn message(&self) -> &[u8] {
        match self.0 {}
    }
}

impl Transfer {
    pub fn is_finished(&mut self) -> bool {
        match self.0 {}
    }

    pub fn cancel(&mut self) {
        match self.0 {}
    }
}
