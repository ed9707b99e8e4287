//! The wire of a build without MPI. No fabric exists, and so no channel.

use super::{Endpoint, Threading};
use crate::base::error::{Error, ErrorKind};
use crate::base::launch::Launch;
use crate::base::span::Held;

/// The version of the MPI library in this build: `None`, as it has none. Not collective.
pub fn mpi_library() -> Option<String> {
    None
}

pub(crate) enum Fabric {}
pub(crate) struct Channel(Fabric);
pub(crate) struct Listener(Fabric);
pub(crate) struct Leaving(Fabric);
#[derive(Default)]
pub(crate) struct Transfers(());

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

    pub fn eager_bytes(&self) -> usize {
        match *self {}
    }

    pub fn threading(&self) -> Threading {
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
    pub fn send_frame(&self, _: usize, _: usize, _: &mut Vec<u8>) -> Option<Leaving> {
        match self.0 {}
    }

    pub fn listener(&self, _: usize) -> Listener {
        match self.0 {}
    }

    pub fn discard_unmatched(&self) {
        match self.0 {}
    }
}

impl Leaving {
    pub fn try_finish(&mut self) -> Option<Vec<u8>> {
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

    pub fn buffer(&self) -> &[u8] {
        match self.0 {}
    }
}

impl Transfers {
    pub fn send(&mut self, _: usize, to: Endpoint<'_>, _: impl AsRef<[Held<false>]>, _: bool) {
        match to.0.0 {}
    }

    pub fn receive(&mut self, _: usize, from: Endpoint<'_>, _: impl AsRef<[Held<true>]>) {
        match from.0.0 {}
    }

    pub fn receive_own(&mut self, _: usize, from: Endpoint<'_>, _: usize) {
        match from.0.0 {}
    }

    pub fn reap(&mut self) -> Vec<(usize, Vec<u8>)> {
        Vec::new()
    }

    pub fn cancel_receives(&mut self) {}
}
