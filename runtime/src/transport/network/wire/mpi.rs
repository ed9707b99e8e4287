//! The wire, on rsmpi.
//!
//! Transfers use its raw bindings: they outlive any scope, move between threads, and may pass 2 GiB.
//! Our communicators make MPI's errors fatal, but some calls answer to the program's own handler.
#![allow(unsafe_code)]

use super::identity::Identity;
use crate::base::error::{Error, ErrorKind};
use crate::base::launch::Launch;
use crate::base::span::{Source, Span, Target};
use crate::base::sync::{Mutex, MutexGuard};
use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::environment::{self, Threading};
use mpi::ffi;
use mpi::point_to_point::Status;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{AsRaw, Communicator, CommunicatorCollectives, Equivalence};
use procfs::process::{MMapPath, Process};
use std::ffi::{CStr, c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// The longest run of bytes in one of MPI's 32-bit counts.
const MAX_RUN: usize = 1 << 30;

/// Jobs of this process that are using MPI.
static OPEN_FABRICS: AtomicUsize = AtomicUsize::new(0);

/// Held by the job that runs on MPI's world. Two at once could pair up differently on two nodes.
static WORLD: LazyLock<Mutex<()>> = LazyLock::new(Mutex::default);

/// Whether MPI takes one thread at a time, and the lock that then sees to it.
static IS_SERIALIZED: AtomicBool = AtomicBool::new(false);
static TURN: LazyLock<Mutex<()>> = LazyLock::new(Mutex::default);

/// Held by a job on such an MPI. A second could hold the turn in a collective that waits for the first.
static ONLY_JOB: LazyLock<Mutex<()>> = LazyLock::new(Mutex::default);

/// To be held during any call of MPI that a job's other threads could overlap.
#[inline(always)]
fn take_turn() -> Option<MutexGuard<'static, ()>> {
    IS_SERIALIZED.load(SeqCst).then(|| TURN.lock())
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

/// Refuses an MPI that has the name of ours, but whose handles and constants may differ.
fn check_library() -> Result<(), Error> {
    let loaded = mpi_library().and_then(|version| Identity::named_in(&version));
    let Some((built, loaded)) = Identity::of_headers().zip(loaded) else { return Ok(()) };
    if built.accepts(loaded, option_env!("PARWEAVE_ANY_MPI").is_some_and(|value| !value.is_empty())) {
        return Ok(());
    }
    let code = ffi::MPI_Get_library_version as *const () as u64;
    let mut maps = Process::myself().and_then(|process| process.maps()).into_iter().flatten();
    let file = match maps.find(|map| (map.address.0..map.address.1).contains(&code)).map(|map| map.pathname) {
        Some(MMapPath::Path(path)) => format!(" from {}", path.display()),
        _ => String::new(),
    };
    Err(startup(format!(
        "this program was built with {built}, but has loaded {loaded}{file}; \
         check LD_LIBRARY_PATH and LD_PRELOAD, or build it again after `cargo clean`"
    )))
}

/// A private copy of a communicator.
pub(crate) struct Channel(SimpleCommunicator);

// SAFETY: `Fabric::over` has checked that any thread may use a handle, and `take_turn` says when.
unsafe impl Send for Channel {}
// SAFETY: likewise.
unsafe impl Sync for Channel {}

/// The nodes of a job. Making, using and dropping it are collective.
pub(crate) struct Fabric {
    channel: Channel,
    _claims: Vec<MutexGuard<'static, ()>>,
}

impl Fabric {
    /// Joins the nodes that a launcher started. A lone node skips MPI unless it is `required`.
    pub fn connect(launch: Option<Launch>, required: bool) -> Result<Option<Self>, Error> {
        let launched = launch.as_ref().map_or(Some(1), |launch| launch.nodes);
        if launched == Some(1) && !required {
            return Ok(None);
        }
        check_library()?;
        let claim = WORLD
            .try_lock()
            .ok_or_else(|| startup("another job of this process is using MPI's world".into()))?;
        if !environment::is_initialized() {
            super::variables::prepare(launch.is_some());
        }
        if let Some((universe, _)) = mpi::initialize_with_threading(Threading::Multiple) {
            // MPI starts only once in a process, so it has to outlive this job for the next one.
            std::mem::forget(universe);
            // SAFETY: the function lives as long as the process, and takes its argument as a number.
            unsafe { on_exit(finalize, std::ptr::without_provenance_mut(std::process::id() as usize)) };
        }
        let mut fabric = Self::over(&SimpleCommunicator::world())?;
        fabric._claims.push(claim);
        match launched {
            Some(launched) if launched != fabric.nodes() => Err(startup(format!(
                "the launcher started {launched} nodes, but MPI sees {}; use the launcher of {}",
                fabric.nodes(),
                mpi_library().unwrap_or_default().lines().next().unwrap_or_default()
            ))),
            _ => Ok(Some(fabric)),
        }
    }

    /// Joins the ranks of a communicator of an MPI that is running.
    pub fn over(communicator: &impl Communicator) -> Result<Self, Error> {
        check_library()?;
        if environment::is_finalized() {
            return Err(startup("MPI has been finalised already".into()));
        }
        let granted = environment::threading_support();
        if granted < Threading::Serialized {
            return Err(startup(format!(
                "MPI runs at thread level {granted:?}, but Serialized or Multiple is needed"
            )));
        }
        let mut claims = Vec::new();
        if granted == Threading::Serialized {
            let refusal = "another job of this process is using MPI, which runs at thread level Serialized";
            claims.push(ONLY_JOB.try_lock().ok_or_else(|| startup(refusal.into()))?);
            IS_SERIALIZED.store(true, SeqCst);
        }
        if communicator.test_inter() {
            return Err(startup("a job cannot run on an inter-communicator".into()));
        }
        let own = communicator.duplicate();
        // SAFETY: both handles are valid. Copies of `own` inherit the handler.
        unsafe { ffi::MPI_Comm_set_errhandler(own.as_raw(), ffi::RSMPI_ERRORS_ARE_FATAL) };
        OPEN_FABRICS.fetch_add(1, SeqCst);
        Ok(Self { channel: Channel(own), _claims: claims })
    }

    fn communicator(&self) -> &SimpleCommunicator {
        &self.channel.0
    }

    pub fn node(&self) -> usize {
        self.communicator().rank() as usize
    }

    pub fn nodes(&self) -> usize {
        self.communicator().size() as usize
    }

    /// Every node's bytes, in node order.
    pub fn gather(&self, mine: &[u8]) -> Vec<Vec<u8>> {
        let mut counts = vec![0i32; self.nodes()];
        self.communicator().all_gather_into(&(mine.len() as i32), &mut counts[..]);
        let starts: Vec<i32> =
            counts.iter().scan(0, |at, count| Some(std::mem::replace(at, *at + count))).collect();
        let mut all = vec![0u8; counts.iter().sum::<i32>() as usize];
        let mut partition = PartitionMut::new(&mut all[..], &counts[..], &starts[..]);
        self.communicator().all_gather_varcount_into(mine, &mut partition);
        starts.iter().zip(&counts).map(|(&at, &len)| all[at as usize..][..len as usize].to_vec()).collect()
    }

    /// Adds up all nodes' counts.
    pub fn sum<const N: usize>(&self, mine: [u64; N]) -> [u64; N] {
        let (_turn, mut totals) = (take_turn(), [0; N]);
        self.communicator().all_reduce_into(&mine[..], &mut totals[..], SystemOperation::sum());
        totals
    }

    /// Whether several threads may be inside MPI at once, on every node.
    pub fn takes_threads_at_once(&self) -> bool {
        self.sum([IS_SERIALIZED.load(SeqCst).into()]) == [0]
    }

    pub fn open_channel(&self) -> Channel {
        Channel(self.communicator().duplicate())
    }

    /// Ends every node, with this status. Not collective.
    pub fn abort(status: i32) -> ! {
        /// The turn may be held by this very thread, or by one that waits for a dead node.
        const PATIENCE: Duration = Duration::from_millis(200);
        let start = Instant::now();
        let _turn = std::iter::repeat_with(|| TURN.try_lock())
            .find(|turn| turn.is_some() || start.elapsed() > PATIENCE);
        SimpleCommunicator::world().abort(status)
    }
}

impl Drop for Fabric {
    fn drop(&mut self) {
        OPEN_FABRICS.fetch_sub(1, SeqCst);
    }
}

fn startup(message: String) -> Error {
    Error::new(ErrorKind::Startup, message)
}

unsafe extern "C" {
    fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// Finalising waits for the other nodes. A node that fails or leaves early must not, or the
/// launcher would never learn that the job is broken. A forked child is no node at all.
extern "C" fn finalize(status: c_int, process: *mut c_void) {
    if status == 0
        && process.addr() == std::process::id() as usize
        && OPEN_FABRICS.load(SeqCst) == 0
        && !environment::is_finalized()
    {
        // MPICH 4.0 over TCP hangs in one run of ten if a node finalises while a peer still talks.
        if mpi_library().is_some_and(|library| library.contains("MPICH")) {
            SimpleCommunicator::world().barrier();
            std::thread::sleep(Duration::from_millis(20));
        }
        // SAFETY: MPI is running, and no job uses it.
        unsafe { ffi::MPI_Finalize() };
    }
}

impl Channel {
    /// Starts sending `spans` as one message. A `synchronous` one finishes only once it is matched.
    ///
    /// # Safety
    /// The bytes stay valid and unchanged until the transfer has finished.
    pub unsafe fn send(&self, node: usize, tag: u32, spans: &[Source<'_>], synchronous: bool) -> Transfer {
        let start = if synchronous { ffi::MPI_Issend } else { ffi::MPI_Isend };
        Transfer::start(spans, |bytes, count, layout, request| {
            // SAFETY: the layout covers the spans, which the caller keeps.
            unsafe { start(bytes, count, layout, node as c_int, tag as c_int, self.0.as_raw(), request) }
        })
    }

    /// Starts receiving one message into `spans`.
    ///
    /// # Safety
    /// The spans do not overlap, and stay valid and unused until the transfer has finished.
    pub unsafe fn receive(&self, node: usize, tag: u32, spans: &[Target<'_>]) -> Transfer {
        Transfer::start(spans, |bytes, count, layout, request| {
            // SAFETY: the layout covers the spans, which the caller keeps.
            unsafe {
                ffi::MPI_Irecv(bytes, count, layout, node as c_int, tag as c_int, self.0.as_raw(), request)
            }
        })
    }

    /// A receive from any node, of up to `len` bytes, that has yet to be started.
    pub fn listener(&self, tag: u32, len: usize) -> Listener {
        let mut buffer = vec![0u8; len];
        let (bytes, byte) = (buffer.as_mut_ptr().cast(), u8::equivalent_datatype().as_raw());
        let _turn = take_turn();
        // SAFETY: the listener keeps the buffer for as long as the request lives.
        unsafe {
            let (mut request, any) = (ffi::RSMPI_REQUEST_NULL, ffi::RSMPI_ANY_SOURCE);
            let (len, tag) = (len as c_int, tag as c_int);
            check(ffi::MPI_Recv_init(bytes, len, byte, any, tag, self.0.as_raw(), &raw mut request));
            Listener { transfer: Transfer(request), buffer, len: Some(0) }
        }
    }
}

/// A receive that is started again and again, into a buffer of its own.
pub(crate) struct Listener {
    transfer: Transfer,
    buffer: Vec<u8>,
    /// Of the latest message. `None` while MPI has the buffer.
    len: Option<usize>,
}

impl Listener {
    /// Listens for a message, unless it does so already.
    #[inline]
    pub fn start(&mut self) {
        if self.len.take().is_some() {
            let _turn = take_turn();
            // SAFETY: the request is idle, and nothing reads the buffer until it is so again.
            check(unsafe { ffi::MPI_Start(&raw mut self.transfer.0) });
        }
    }

    /// The sender of the message, if one has come since the start. Tells that once.
    #[inline]
    pub fn arrival(&mut self) -> Option<usize> {
        let (_turn, mut status) = (take_turn(), MaybeUninit::zeroed());
        (self.len.is_none() && self.transfer.test(status.as_mut_ptr())).then_some(())?;
        // SAFETY: a status is plain integers.
        let status = Status::from_raw(unsafe { status.assume_init() });
        self.len = Some(status.count(u8::equivalent_datatype()) as usize);
        Some(status.source_rank() as usize)
    }

    /// Panics once it has been started again.
    #[inline]
    pub fn message(&self) -> &[u8] {
        let len = self.len.expect("a message has arrived");
        &self.buffer[..len]
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if self.len.is_none() {
            self.transfer.cancel();
        }
        let _turn = take_turn();
        // SAFETY: the request is ours, and idle.
        check(unsafe { ffi::MPI_Request_free(&raw mut self.transfer.0) });
    }
}

/// A send or a receive under way.
pub(crate) struct Transfer(ffi::MPI_Request);

// SAFETY: from `MPI_THREAD_SERIALIZED` up, any one thread may complete a request.
unsafe impl Send for Transfer {}

impl Transfer {
    fn start<const WRITABLE: bool>(
        spans: &[Span<'_, WRITABLE>],
        start: impl FnOnce(*mut c_void, c_int, ffi::MPI_Datatype, *mut ffi::MPI_Request) -> c_int,
    ) -> Self {
        let (_turn, byte) = (take_turn(), u8::equivalent_datatype().as_raw());
        // SAFETY: a constant of MPI.
        let mut request = unsafe { ffi::RSMPI_REQUEST_NULL };
        if let [span] = spans
            && span.len() <= MAX_RUN
        {
            check(start(span.start().cast(), span.len() as c_int, byte, &raw mut request));
            return Self(request);
        }
        // Displacements count from the first run, since only C can name `MPI_BOTTOM`.
        let (starts, lens) = runs(spans);
        let base = starts.first().copied().unwrap_or(std::ptr::dangling_mut());
        let displacements =
            Vec::from_iter(starts.iter().map(|&start| address(start).wrapping_sub(address(base))));
        let mut layout = byte;
        // SAFETY: the two arrays have the stated length. A datatype may be freed while in use.
        unsafe {
            check(ffi::MPI_Type_create_hindexed(
                lens.len() as c_int,
                lens.as_ptr(),
                displacements.as_ptr(),
                byte,
                &raw mut layout,
            ));
            check(ffi::MPI_Type_commit(&raw mut layout));
            check(start(base.cast(), 1, layout, &raw mut request));
            check(ffi::MPI_Type_free(&raw mut layout));
        }
        Self(request)
    }

    fn test(&mut self, status: *mut ffi::MPI_Status) -> bool {
        let mut finished = 0;
        // SAFETY: the request is ours. Once finished it is null or inactive, and either tests as finished.
        check(unsafe { ffi::MPI_Test(&raw mut self.0, &raw mut finished, status) });
        finished != 0
    }

    pub fn is_finished(&mut self) -> bool {
        let _turn = take_turn();
        // SAFETY: a constant of MPI.
        self.test(unsafe { ffi::RSMPI_STATUS_IGNORE })
    }

    /// Ends a receive that has not finished, whether or not a message comes.
    pub fn cancel(&mut self) {
        let _turn = take_turn();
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
        crate::base::error::say(&format_args!("an MPI call failed with error code {code}"));
        Fabric::abort(1);
    }
}

fn address(byte: *mut u8) -> ffi::MPI_Aint {
    let mut address = 0;
    byte.expose_provenance();
    // SAFETY: it only computes an address.
    check(unsafe { ffi::MPI_Get_address(byte.cast(), &raw mut address) });
    address
}

/// The starts and lengths of `spans`, with neighbours joined and long ones cut.
fn runs<const WRITABLE: bool>(spans: &[Span<'_, WRITABLE>]) -> (Vec<*mut u8>, Vec<c_int>) {
    let (mut starts, mut lens) = (Vec::new(), Vec::<c_int>::new());
    let mut end = std::ptr::null_mut();
    for span in spans {
        for offset in (0..span.len()).step_by(MAX_RUN) {
            let (start, len) = (span.start().wrapping_add(offset), MAX_RUN.min(span.len() - offset));
            match lens.last_mut() {
                Some(last) if start == end && *last as usize + len <= MAX_RUN => *last += len as c_int,
                _ => {
                    starts.push(start);
                    lens.push(len as c_int);
                }
            }
            end = start.wrapping_add(len);
        }
    }
    (starts, lens)
}
