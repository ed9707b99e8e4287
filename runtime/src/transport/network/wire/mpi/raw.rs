//! MPI's own calls, where rsmpi's do not serve: transfers outlive any scope, move between threads, and may
//! pass 2 GiB. Each of the types here owns the memory that MPI points to, or has it [`Held`].
//!
//! Our communicators make MPI's errors fatal, but some calls answer to the program's own handler.
#![allow(unsafe_code)]

use super::super::Endpoint;
use super::super::identity::Identity;
use crate::base::span::{Held, Span, Target};
use crate::base::sync::{Mutex, MutexGuard};
use mpi::ffi;
use mpi::point_to_point::Status;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{AsRaw, Communicator, Source};
use smallvec::SmallVec;
use std::ffi::{CStr, c_int, c_void};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

/// The longest run of bytes in one of MPI's 32-bit counts.
const MAX_RUN: usize = 1 << 30;
const FRAME_TAG: c_int = 0;

/// Whether MPI takes one thread at a time, and the lock that then sees to it.
pub(super) static IS_SERIALIZED: AtomicBool = AtomicBool::new(false);
static TURN: Mutex<()> = Mutex::new(());

/// On UCX, MPICH 5.0.2 never finishes a receive from any source if its message has come first.
static LOSES_ANY_SOURCE: LazyLock<bool> = LazyLock::new(|| {
    mpi_library().is_some_and(|version| {
        matches!(Identity::named_in(&version), Some(Identity::Mpich(5..))) && version.contains("ucx")
    })
});

/// To be held during any call of MPI that a job's other threads could overlap.
#[inline(always)]
pub(super) fn take_turn() -> Option<MutexGuard<'static, ()>> {
    if !IS_SERIALIZED.load(SeqCst) {
        return None;
    }
    std::hint::cold_path();
    Some(TURN.lock())
}

/// The version of the MPI library in this build, or `None` without the `mpi` feature.
///
/// Not collective, and does not start MPI.
pub fn mpi_library() -> Option<String> {
    // Not the length in our headers, which another MPI would overrun. MPICH's is the longest, at 8 KiB.
    let (mut text, mut len) = (vec![0u8; 1 << 16], 0);
    // SAFETY: the buffer is long enough, and the call is allowed at any time.
    unsafe { ffi::MPI_Get_library_version(text.as_mut_ptr().cast(), &raw mut len) };
    Some(CStr::from_bytes_until_nul(&text).ok()?.to_string_lossy().into_owned())
}

/// Sets or removes variables. Call it only just before MPI starts.
pub(super) fn set_variables(changes: Vec<(String, Option<&str>)>) {
    for (name, value) in changes {
        // SAFETY: starting MPI changes variables too, so no other thread may be in C's `getenv` anyway.
        unsafe {
            match value {
                Some(value) => std::env::set_var(name, value),
                None => std::env::remove_var(name),
            }
        }
    }
}

/// Has `function` called with the process's exit status, and with `number` as an address.
pub(super) fn at_exit(function: extern "C" fn(c_int, *mut c_void), number: usize) {
    unsafe extern "C" {
        safe fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    on_exit(function, std::ptr::without_provenance_mut(number));
}

/// Call it only as the process exits, while MPI is running and no job uses it.
pub(super) fn finalize() {
    // SAFETY: no call of MPI follows.
    unsafe { ffi::MPI_Finalize() };
}

pub(super) fn abort(status: i32) -> ! {
    /// The turn may be held by this very thread, or by one that waits for a dead node.
    const PATIENCE: Duration = Duration::from_millis(200);
    let _turn = TURN.try_lock_for(PATIENCE);
    SimpleCommunicator::world().abort(status)
}

/// A private copy of a communicator.
pub(crate) struct Channel(SimpleCommunicator);

// SAFETY: `Fabric::over` has checked that any thread may use a handle, and `take_turn` says when.
unsafe impl Send for Channel {}
// SAFETY: likewise.
unsafe impl Sync for Channel {}

impl Channel {
    /// Collective.
    pub(super) fn duplicating(communicator: &impl Communicator) -> Self {
        let own = communicator.duplicate();
        // SAFETY: both handles are valid.
        unsafe { ffi::MPI_Comm_set_errhandler(own.as_raw(), ffi::RSMPI_ERRORS_ARE_FATAL) };
        Self(own)
    }

    pub(super) fn communicator(&self) -> &SimpleCommunicator {
        &self.0
    }

    /// Sends the first `len` of `bytes`, and takes them unless MPI has finished with them already.
    #[inline(always)]
    pub fn send_frame(&self, node: usize, len: usize, bytes: &mut Vec<u8>) -> Option<Leaving> {
        let (_turn, frame, mut request) = (take_turn(), &bytes[..len], Request::null());
        let (start, len, node) = (frame.as_ptr().cast(), len as c_int, node as c_int);
        // SAFETY: the bytes are kept, untouched, until the request has finished.
        check(unsafe {
            ffi::MPI_Isend(start, len, byte(), node, FRAME_TAG, self.0.as_raw(), &raw mut request.0)
        });
        (!request.is_finished()).then(|| Leaving { request, bytes: ManuallyDrop::new(std::mem::take(bytes)) })
    }

    /// A receive of frames from any node, of up to `len` bytes, that has yet to be started.
    pub fn listener(self: &Arc<Self>, len: usize) -> Listener {
        let (_turn, mut buffer, mut request) = (take_turn(), vec![0u8; len], Request::null());
        if *LOSES_ANY_SOURCE {
            return Listener { request, buffer, is_listening: false, probed: Some(self.clone()) };
        }
        let (start, len, own) = (buffer.as_mut_ptr().cast(), len as c_int, self.0.as_raw());
        // SAFETY: the listener keeps the buffer for as long as the request lives.
        check(unsafe {
            ffi::MPI_Recv_init(start, len, byte(), ffi::RSMPI_ANY_SOURCE, FRAME_TAG, own, &raw mut request.0)
        });
        Listener { request, buffer, is_listening: false, probed: None }
    }

    /// Receives and drops the messages that have found no receive, up to the first that is a frame.
    pub fn discard_unmatched(&self) {
        let _turn = take_turn();
        while let Some(status) =
            self.0.any_process().immediate_probe().filter(|status| status.tag() != FRAME_TAG)
        {
            self.0.process_at_rank(status.source_rank()).receive_vec_with_tag::<u8>(status.tag());
        }
    }
}

/// A frame that MPI has. If it is dropped unfinished, its memory stays, since MPI may still read that.
pub(crate) struct Leaving {
    request: Request,
    bytes: ManuallyDrop<Vec<u8>>,
}

impl Leaving {
    /// The frame's memory, once it has left.
    pub fn try_finish(&mut self) -> Option<Vec<u8>> {
        let _turn = take_turn();
        self.request.is_finished().then(|| std::mem::take(&mut *self.bytes))
    }
}

/// A receive that is started again and again, into a buffer of its own.
pub(crate) struct Listener {
    request: Request,
    buffer: Vec<u8>,
    /// Whether MPI may have the buffer.
    is_listening: bool,
    /// Where it must probe first, and then receive from one node. Until then its request is null.
    probed: Option<Arc<Channel>>,
}

impl Listener {
    /// Listens for a message, unless it does so already.
    #[inline(always)]
    pub fn start(&mut self) {
        if !std::mem::replace(&mut self.is_listening, true) && self.probed.is_none() {
            let _turn = take_turn();
            // SAFETY: the request is idle, and nothing reads the buffer until it is so again.
            check(unsafe { ffi::MPI_Start(&raw mut self.request.0) });
        }
    }

    /// The sender of the message, if one has come since the start. Tells that once.
    #[inline(always)]
    pub fn arrival(&mut self) -> Option<usize> {
        let (_turn, mut status) = (take_turn(), MaybeUninit::zeroed());
        (self.is_listening
            && (self.probed.is_none() || self.has_found_frame())
            && self.request.test(status.as_mut_ptr()))
        .then_some(())?;
        self.is_listening = false;
        // SAFETY: a status is plain integers.
        Some(Status::from_raw(unsafe { status.assume_init() }).source_rank() as usize)
    }

    /// Whether a listener that probes is receiving a frame. Its caller has the turn.
    #[inline(never)]
    fn has_found_frame(&mut self) -> bool {
        if let Some(channel) = self.probed.as_ref().filter(|_| self.request.is_null())
            && let Some(status) = channel.0.any_process().immediate_probe_with_tag(FRAME_TAG)
        {
            let (start, len, own) =
                (self.buffer.as_mut_ptr().cast(), self.buffer.len() as c_int, channel.0.as_raw());
            // SAFETY: the listener keeps the buffer, and nothing reads it until the request has finished.
            check(unsafe {
                ffi::MPI_Irecv(
                    start,
                    len,
                    byte(),
                    status.source_rank(),
                    FRAME_TAG,
                    own,
                    &raw mut self.request.0,
                )
            });
        }
        !self.request.is_null()
    }

    /// It starts with the latest message. Panics once it has been started again.
    #[inline(always)]
    pub fn buffer(&self) -> &[u8] {
        assert!(!self.is_listening, "a message has arrived");
        &self.buffer
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _turn = take_turn();
        if self.is_listening && !self.request.is_null() {
            self.request.cancel();
        }
        if !self.request.is_null() {
            // SAFETY: the request is ours, and idle.
            check(unsafe { ffi::MPI_Request_free(&raw mut self.request.0) });
        }
    }
}

/// Long sends and receives under way, each known by a key of its caller's. It must be empty when it is dropped.
#[derive(Default)]
pub(crate) struct Transfers {
    requests: Vec<Request>,
    /// Each one's key, and the buffer of a receive that has its own.
    carried: Vec<(usize, Vec<u8>)>,
    /// Room for MPI's answer.
    finished: Vec<c_int>,
}

impl Transfers {
    /// Starts sending `spans` as one message. A `synchronous` one finishes only once it is matched.
    pub fn send(
        &mut self,
        key: usize,
        to: Endpoint<'_>,
        spans: impl AsRef<[Held<false>]>,
        synchronous: bool,
    ) {
        let ((channel, node, tag), start) = (to, if synchronous { ffi::MPI_Issend } else { ffi::MPI_Isend });
        self.requests.push(Request::start(
            spans.as_ref().iter().map(Held::span),
            |bytes, count, layout, request| {
                // SAFETY: the layout covers the spans, whose owner keeps them until it has reaped the key.
                unsafe {
                    start(bytes, count, layout, node as c_int, tag as c_int, channel.0.as_raw(), request)
                }
            },
        ));
        self.carried.push((key, Vec::new()));
    }

    /// Starts receiving one message into `spans`.
    pub fn receive(&mut self, key: usize, from: Endpoint<'_>, spans: impl AsRef<[Held<true>]>) {
        self.start_receive(from, spans.as_ref().iter().map(Held::span));
        self.carried.push((key, Vec::new()));
    }

    /// The same, into `len` new bytes.
    pub fn receive_own(&mut self, key: usize, from: Endpoint<'_>, len: usize) {
        let mut bytes = vec![0u8; len];
        self.start_receive(from, [Target::of_mut(&mut bytes)].into_iter());
        self.carried.push((key, bytes));
    }

    fn start_receive<'a>(
        &mut self,
        (channel, node, tag): Endpoint<'_>,
        spans: impl Iterator<Item = Target<'a>>,
    ) {
        self.requests.push(Request::start(spans, |bytes, count, layout, request| {
            // SAFETY: as in `send`, or the bytes are carried until then.
            unsafe {
                ffi::MPI_Irecv(bytes, count, layout, node as c_int, tag as c_int, channel.0.as_raw(), request)
            }
        }));
    }

    /// The keys of those that have finished, with their own buffers.
    pub fn reap(&mut self) -> Vec<(usize, Vec<u8>)> {
        self.finished.resize(self.requests.len(), 0);
        let (_turn, len, mut count) = (take_turn(), self.requests.len() as c_int, 0);
        let (requests, places) = (self.requests.as_mut_ptr().cast(), self.finished.as_mut_ptr());
        // SAFETY: both arrays have the stated length.
        check(unsafe {
            ffi::MPI_Testsome(len, requests, &raw mut count, places, ffi::RSMPI_STATUSES_IGNORE)
        });
        // With no request, the count is negative.
        let places = &mut self.finished[..count.max(0) as usize];
        places.sort_unstable();
        let take = |&place: &c_int| {
            self.requests.swap_remove(place as usize);
            self.carried.swap_remove(place as usize)
        };
        places.iter().rev().map(take).collect()
    }

    /// Ends those that are left, none of which is a send, whether or not their messages come.
    pub fn cancel_receives(&mut self) {
        let _turn = take_turn();
        self.requests.drain(..).for_each(|mut request| request.cancel());
        self.carried.clear();
    }
}

/// Its caller takes the turn, except to start one.
#[repr(transparent)]
struct Request(ffi::MPI_Request);

// SAFETY: from `MPI_THREAD_SERIALIZED` up, any one thread may complete a request.
unsafe impl Send for Request {}

impl Request {
    #[inline(always)]
    fn null() -> Self {
        // SAFETY: a constant of MPI.
        Self(unsafe { ffi::RSMPI_REQUEST_NULL })
    }

    fn is_null(&self) -> bool {
        self.0 == Self::null().0
    }

    fn start<'a, const WRITABLE: bool>(
        spans: impl Iterator<Item = Span<'a, WRITABLE>>,
        start: impl FnOnce(*mut c_void, c_int, ffi::MPI_Datatype, *mut ffi::MPI_Request) -> c_int,
    ) -> Self {
        let (_turn, mut request, runs) = (take_turn(), Self::null(), runs(spans));
        if let [(bytes, len)] = runs[..] {
            check(start(bytes.cast(), len, byte(), &raw mut request.0));
            return request;
        }
        // Displacements count from the first run, since only C can name `MPI_BOTTOM`.
        let base = runs.first().map_or(std::ptr::dangling_mut(), |run| run.0);
        let (displacements, lens): (Vec<_>, Vec<_>) =
            runs.iter().map(|&(start, len)| (address(start).wrapping_sub(address(base)), len)).unzip();
        let mut layout = byte();
        // SAFETY: the two arrays have the stated length. A datatype may be freed while in use.
        unsafe {
            check(ffi::MPI_Type_create_hindexed(
                lens.len() as c_int,
                lens.as_ptr(),
                displacements.as_ptr(),
                byte(),
                &raw mut layout,
            ));
            check(ffi::MPI_Type_commit(&raw mut layout));
            check(start(base.cast(), 1, layout, &raw mut request.0));
            check(ffi::MPI_Type_free(&raw mut layout));
        }
        request
    }

    #[inline(always)]
    fn test(&mut self, status: *mut ffi::MPI_Status) -> bool {
        let mut finished = 0;
        // SAFETY: the request is ours. Once finished it is null or inactive, and either tests as finished.
        check(unsafe { ffi::MPI_Test(&raw mut self.0, &raw mut finished, status) });
        finished != 0
    }

    #[inline(always)]
    fn is_finished(&mut self) -> bool {
        // SAFETY: a constant of MPI.
        self.test(unsafe { ffi::RSMPI_STATUS_IGNORE })
    }

    /// Ends a receive that has not finished, whether or not a message comes.
    fn cancel(&mut self) {
        // SAFETY: the request is ours, and waiting for a cancelled one does not depend on others.
        unsafe {
            check(ffi::MPI_Cancel(&raw mut self.0));
            check(ffi::MPI_Wait(&raw mut self.0, ffi::RSMPI_STATUS_IGNORE));
        }
    }
}

/// Aborts the job unless an MPI call has succeeded.
#[inline(always)]
fn check(code: c_int) {
    if code != ffi::MPI_SUCCESS as c_int {
        fail(code);
    }
}

#[cold]
fn fail(code: c_int) -> ! {
    crate::base::error::say(&format_args!("an MPI call failed with error code {code}"));
    abort(1)
}

fn address(byte: *mut u8) -> ffi::MPI_Aint {
    let mut address = 0;
    byte.expose_provenance();
    // SAFETY: it only computes an address.
    check(unsafe { ffi::MPI_Get_address(byte.cast(), &raw mut address) });
    address
}

#[inline(always)]
fn byte() -> ffi::MPI_Datatype {
    // SAFETY: a constant of MPI.
    unsafe { ffi::RSMPI_UINT8_T }
}

/// The starts and lengths of `spans`, with neighbours joined and long ones cut.
fn runs<'a, const WRITABLE: bool>(
    spans: impl Iterator<Item = Span<'a, WRITABLE>>,
) -> SmallVec<[(*mut u8, c_int); 1]> {
    let (mut runs, mut end) = (SmallVec::<[(_, c_int); 1]>::new(), std::ptr::null_mut());
    for span in spans {
        for offset in (0..span.len()).step_by(MAX_RUN) {
            let (start, len) = (span.start().wrapping_add(offset), MAX_RUN.min(span.len() - offset));
            match runs.last_mut() {
                Some((_, last)) if start == end && *last as usize + len <= MAX_RUN => *last += len as c_int,
                _ => runs.push((start, len as c_int)),
            }
            end = start.wrapping_add(len);
        }
    }
    runs
}
