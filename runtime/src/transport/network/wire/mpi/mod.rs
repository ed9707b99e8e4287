//! The wire, on rsmpi: starting MPI, joining a job's nodes, and learning what this MPI does well.

mod raw;
mod variables;

pub use raw::mpi_library;
pub(crate) use raw::{Channel, Leaving, Listener, Transfers};

use super::Threading;
use super::identity::Identity;
use crate::base::error::{Error, ErrorKind};
use crate::base::launch::{Launch, variable};
use crate::base::sync::{Mutex, MutexGuard};
use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::environment;
use mpi::request::WaitGuard;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};
use procfs::process::{MMapPath, MemoryMap, Process};
use raw::{IS_SERIALIZED, take_turn};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

/// Jobs of this process that are using MPI.
static OPEN_FABRICS: AtomicUsize = AtomicUsize::new(0);

/// Held by the job that runs on MPI's world. Two at once could pair up differently on two nodes.
static WORLD: Mutex<()> = Mutex::new(());

/// Held by a job on an MPI that takes one thread at a time. A second could hold the turn in a collective that waits for the first.
static ONLY_JOB: Mutex<()> = Mutex::new(());

/// The files and other memory that this process has mapped.
fn mappings() -> impl Iterator<Item = MemoryMap> {
    Process::myself().and_then(|process| process.maps()).into_iter().flatten()
}

/// Refuses an MPI that has the name of ours, but whose handles and constants may differ.
fn check_library() -> Result<(), Error> {
    let loaded = mpi_library().and_then(|version| Identity::named_in(&version));
    let Some((built, loaded)) = Identity::of_headers().zip(loaded) else { return Ok(()) };
    if built.accepts(loaded, option_env!("PARWEAVE_ANY_MPI").is_some_and(|value| !value.is_empty())) {
        return Ok(());
    }
    let code = mpi::ffi::MPI_Get_library_version as *const () as u64;
    let file =
        match mappings().find(|map| (map.address.0..map.address.1).contains(&code)).map(|map| map.pathname) {
            Some(MMapPath::Path(path)) => format!(" from {}", path.display()),
            _ => String::new(),
        };
    Err(startup(format!(
        "this program was built with {built}, but has loaded {loaded}{file}; \
         check LD_LIBRARY_PATH and LD_PRELOAD, or build it again after `cargo clean`"
    )))
}

/// Whether threads queue for one lock inside MPI, whatever their communicators.
fn has_one_lock() -> bool {
    let is_ucx =
        |map: MemoryMap| matches!(map.pathname, MMapPath::Path(path) if path.ends_with("mca_pml_ucx.so"));
    match Identity::of_headers() {
        Some(Identity::OpenMpi(_)) => {
            variable("OMPI_MCA_pml").is_some_and(|pml| pml == "ucx") || mappings().any(is_ucx)
        }
        _ => variable("MPIR_CVAR_CH4_NUM_VCIS").is_none_or(|count| count == "1"),
    }
}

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
            raw::set_variables(variables::changes(launch.is_some()));
        }
        if let Some((universe, _)) = mpi::initialize_with_threading(mpi::Threading::Multiple) {
            // MPI starts only once in a process, so it has to outlive this job for the next one.
            std::mem::forget(universe);
            raw::at_exit(finalize, std::process::id() as usize);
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
        if granted < mpi::Threading::Serialized {
            return Err(startup(format!(
                "MPI runs at thread level {granted:?}, but Serialized or Multiple is needed"
            )));
        }
        let mut claims = Vec::new();
        if granted == mpi::Threading::Serialized {
            let refusal = "another job of this process is using MPI, which runs at thread level Serialized";
            claims.push(ONLY_JOB.try_lock().ok_or_else(|| startup(refusal.into()))?);
            IS_SERIALIZED.store(true, SeqCst);
        }
        if communicator.test_inter() {
            return Err(startup("a job cannot run on an inter-communicator".into()));
        }
        let channel = Channel::duplicating(communicator);
        OPEN_FABRICS.fetch_add(1, SeqCst);
        Ok(Self { channel, _claims: claims })
    }

    fn communicator(&self) -> &SimpleCommunicator {
        self.channel.communicator()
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

    /// Whether it is serialized is the same on all nodes.
    pub fn threading(&self) -> Threading {
        match self.sum([IS_SERIALIZED.load(SeqCst).into()]) {
            [0] if has_one_lock() => Threading::OneLock,
            [0] => Threading::Parallel,
            _ => Threading::Serialized,
        }
    }

    /// About the longest message that MPI sends before it has a receive. The same on all nodes.
    ///
    /// No call tells, so each node tries it on the next. The highest counts: that is the network's, if
    /// some nodes share a host.
    pub fn eager_bytes(&self) -> usize {
        /// Each leaves room for MPI's own header.
        const LENS: [usize; 7] = [896, 1920, 3968, 8064, 16256, 32640, 65408];
        const TOKEN: i32 = 0;
        const PROBE: i32 = 1;
        let (nodes, communicator) = (self.nodes(), self.communicator());
        let [next, previous] =
            [1, nodes - 1].map(|step| communicator.process_at_rank(((self.node() + step) % nodes) as i32));
        let (data, mut finished) = (vec![0u8; LENS[LENS.len() - 1]], 0usize);
        mpi::request::scope(|scope| {
            let meet_neighbours = || {
                let _tokens = [&next, &previous]
                    .map(|to| WaitGuard::from(to.immediate_send_with_tag(scope, &data[..0], TOKEN)));
                [&previous, &next].iter().for_each(|from| _ = from.receive_vec_with_tag::<u8>(TOKEN));
            };
            let sends = LENS.map(|len| next.immediate_send_with_tag(scope, &data[..len], PROBE));
            // By then the next node has seen all of them, and any word of that has come back.
            (0..3).for_each(|_| meet_neighbours());
            let sends = sends.map(|send| send.test().err().map(WaitGuard::from));
            finished = sends.iter().take_while(|unfinished| unfinished.is_none()).count();
            meet_neighbours();
            LENS.iter().for_each(|_| _ = previous.receive_vec_with_tag::<u8>(PROBE));
        });
        let mut most = 0usize;
        communicator.all_reduce_into(&finished, &mut most, SystemOperation::max());
        LENS[most.max(1) - 1]
    }

    pub fn open_channel(&self) -> Channel {
        Channel::duplicating(self.communicator())
    }

    /// Ends every node, with this status. Not collective.
    pub fn abort(status: i32) -> ! {
        raw::abort(status)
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
        raw::finalize();
    }
}
