//! One communicator, with the traffic under way on it.

use super::collectives::CollectiveQueues;
use super::incoming::Incoming;
use super::injector::Injector;
use super::notice::Counts;
use super::outgoing::Outgoing;
use super::rendezvous::Rendezvous;
use super::wire::Channel;
use crate::base::sync::{AtomicBool, AtomicU64, BriefMutex, Mutex, Ordering::Acquire};
use std::sync::Arc;

pub(super) struct Lane {
    pub incoming: BriefMutex<Incoming>,
    pub outgoing: BriefMutex<Outgoing>,
    /// Where MPI has one lock, only the first lane's is used.
    pub injector: Injector,
    pub rendezvous: Mutex<Rendezvous>,
    pub collectives: CollectiveQueues,
    /// What was behind the locks when they were last released, so that polls can skip them.
    pub is_packing: AtomicBool,
    pub has_unconfirmed: AtomicBool,
    pub is_streaming: AtomicBool,
    /// Those for images whose records have all been handed on. A poller may keep `incoming` for long.
    pub frames_read: AtomicU64,
}

impl Lane {
    /// The `index`-th of `channels`. If it `is_listened_on`, other nodes send frames to this one here.
    pub fn new(channels: &[Arc<Channel>], index: usize, is_listened_on: bool, eager_bytes: usize) -> Self {
        let channel = &channels[index];
        let incoming = if is_listened_on { Incoming::listening_on(channel) } else { Incoming::default() };
        let [is_packing, has_unconfirmed, is_streaming] = Default::default();
        Self {
            incoming: BriefMutex::new(incoming),
            outgoing: BriefMutex::new(Outgoing::new(eager_bytes)),
            injector: Injector::new(channels),
            rendezvous: Mutex::new(Rendezvous::new(channel.clone())),
            collectives: CollectiveQueues::default(),
            is_packing,
            has_unconfirmed,
            is_streaming,
            frames_read: AtomicU64::new(0),
        }
    }

    /// `None` while a pack has yet to leave, or a long receive to finish.
    pub fn counts(&self) -> Option<Counts> {
        let read = self.frames_read.load(Acquire);
        let (receives, sends) = self.rendezvous.lock().receives_started_and_sends_finished()?;
        let outgoing = self.outgoing.lock();
        let sent = outgoing.frames_sent - outgoing.notices_sent;
        (!outgoing.is_packing()).then_some(Counts { naps: 0, causes: sent + receives, effects: read + sends })
    }

    /// Gives the communicator back, and with it every user's buffer. Collective, once nothing is being sent.
    pub fn close(&self) {
        *self.incoming.lock() = Incoming::default();
        self.rendezvous.lock().close();
        self.injector.close();
    }
}
