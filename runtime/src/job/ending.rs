//! How a job ends, whether or not it has failed: with one message, one profile and one trace.

use crate::base::error::{Error, say};
use crate::base::observe::Findings;
use crate::engine::Runtime;
use crate::transport::network::{Fabric, Network, Notice};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Acquire;
use std::thread;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(5);
/// How long a broken job may take to end by itself.
const GRACE: Duration = Duration::from_millis(1500);
/// How long a provisional cause waits for an error that may be on its way past slow destructors.
const LEAVING_TIME: Duration = Duration::from_secs(3);
/// How long a node waits for the next node's findings, or for the first to have written them all.
const FINDINGS_TIME: Duration = Duration::from_secs(5);
const PUBLISHING_TIME: Duration = Duration::from_secs(60);
/// Aborting at once after a message can make the launcher drop it.
const OUTPUT_TIME: Duration = Duration::from_millis(100);

pub(super) struct Ending<'a> {
    runtime: &'a Runtime,
    /// Whether the first node has said why the job failed.
    is_reported: bool,
    has_shared_findings: bool,
    /// On the first node: the other nodes' findings so far, and how many have said that their images have stopped.
    findings: Findings,
    nodes_stopped: usize,
}

/// How long this cause may wait to be overruled.
fn leaving_time(cause: &Error) -> Duration {
    if cause.is_provisional { LEAVING_TIME } else { Duration::ZERO }
}

impl<'a> Ending<'a> {
    pub fn new(runtime: &'a Runtime) -> Self {
        let findings = Findings::default();
        Self { runtime, is_reported: false, has_shared_findings: false, findings, nodes_stopped: 0 }
    }

    /// Hands back a notice that is not about the ending.
    pub fn heed(&mut self, notice: Notice) -> Option<Notice> {
        let runtime = self.runtime;
        match notice {
            Notice::Failed(cause) => runtime.waiters.poison.record(cause),
            Notice::Stopped => self.nodes_stopped += 1,
            Notice::Reported => self.is_reported = true,
            Notice::Unreceived(note) => runtime.say_unreceived(format_args!("{note}")),
            Notice::SendFindings => self.share_findings(),
            Notice::Findings(findings) => self.findings.add(*findings),
            Notice::Publish(node) => {
                self.gather_and_publish();
                runtime.network().notify(node, Notice::Published);
            }
            Notice::Published => {
                runtime.observer.iter().for_each(|observer| observer.published.call_once(|| ()))
            }
            other => return Some(other),
        }
        None
    }

    /// Heeds notices until `is_over`, or for as long as the `patience` lasts.
    fn listen(&mut self, network: &Network, patience: Duration, is_over: impl Fn(&Self) -> bool) {
        let start = Instant::now();
        while !is_over(self) && start.elapsed() < patience {
            network.await_notices(TICK).into_iter().for_each(|notice| _ = self.heed(notice));
        }
    }

    /// The first node publishes the findings that it has, and any other sends its own there. Once.
    fn share_findings(&mut self) {
        let runtime = self.runtime;
        if std::mem::replace(&mut self.has_shared_findings, true) {
            return;
        }
        let Some((observer, mut findings)) = runtime.observer.as_ref().zip(runtime.findings()) else {
            return;
        };
        if runtime.node == 0 {
            findings.add(std::mem::take(&mut self.findings));
            observer.publish(findings);
        } else {
            runtime.network().notify(0, Notice::Findings(findings.into()));
        }
    }

    /// On the first node of a job that is about to be aborted.
    fn gather_and_publish(&mut self) {
        let network = self.runtime.network();
        if self.runtime.observer.is_some() && !self.has_shared_findings {
            network.notify_others(|| Notice::SendFindings);
            for count in 1..self.runtime.nodes() {
                self.listen(network, FINDINGS_TIME, |ending| ending.findings.nodes() >= count);
                if self.findings.nodes() < count {
                    break;
                }
            }
            self.share_findings();
        }
    }

    /// Follows the supervisor's watch. Returns once none of the images' threads is `running`, or ends the process.
    pub fn wind_up(&mut self, running: &AtomicUsize) {
        let waiters = &self.runtime.waiters;
        let Some(cause) = waiters.poison.cause() else { return };
        waiters.bells.ring_all();
        if let Some(network) = &self.runtime.network {
            self.abort(network, cause);
        }
        let (mut left, mut since) = (usize::MAX, Instant::now());
        while left != 0 {
            let cause = self.cause();
            if std::mem::replace(&mut left, running.load(Acquire)) != left && cause.status.is_none() {
                since = Instant::now();
            } else if cause.status.is_some() || since.elapsed() >= GRACE.max(leaving_time(&cause)) {
                // Images that compute, or wait outside the runtime, cannot be unwound.
                say(&cause);
                self.share_findings();
                std::process::exit(cause.status.unwrap_or(1).into());
            } else {
                thread::park_timeout(TICK);
            }
        }
    }

    fn cause(&self) -> Error {
        self.runtime.waiters.poison.cause().expect("the job has failed")
    }

    /// The first node speaks for all. Another does so only if that one does not seem to have.
    fn abort(&mut self, network: &Network, first_cause: Error) -> ! {
        let runtime = self.runtime;
        let is_overruled = |ending: &Self| !ending.cause().is_provisional;
        let has_stopped = || runtime.waiters.poison.images_stopped() >= runtime.images();
        if runtime.node == 0 {
            if first_cause.is_provisional {
                network.notify_others(|| Notice::Failed(first_cause.clone()));
            }
            let have_all_stopped =
                |ending: &Self| has_stopped() && ending.nodes_stopped + 1 >= runtime.nodes();
            self.listen(network, LEAVING_TIME, |ending| is_overruled(ending) || have_all_stopped(ending));
            network.notify_others(|| Notice::Reported);
            say(&self.cause());
            self.gather_and_publish();
        } else {
            network.notify(0, Notice::Failed(first_cause.clone()));
            if first_cause.is_provisional {
                self.listen(network, LEAVING_TIME, |ending| is_overruled(ending) || has_stopped());
                // An image that has overruled the cause did so before it stopped.
                network.notify(
                    0,
                    if is_overruled(self) { Notice::Failed(self.cause()) } else { Notice::Stopped },
                );
            }
            self.listen(network, GRACE + leaving_time(&first_cause), |ending| ending.is_reported);
            match self.is_reported {
                true => {
                    self.listen(network, runtime.observer.as_ref().map_or(GRACE, |_| PUBLISHING_TIME), |_| {
                        false
                    })
                }
                false => say(&self.cause()),
            }
        }
        self.listen(network, OUTPUT_TIME, |_| false);
        Fabric::abort(self.cause().status.unwrap_or(1).into())
    }

    /// Follows the end of all the node's threads. Collective over the nodes.
    pub fn close(mut self, fabric: Option<&Fabric>) {
        let runtime = self.runtime;
        // From here on, a leaked handle starts no long transfer.
        runtime.waiters.poison.close();
        if let Some((network, fabric)) = runtime.network.as_ref().zip(fabric) {
            runtime.clear_mailboxes();
            if runtime.node != 0 {
                self.share_findings();
            }
            network.close(fabric);
            for notice in network.take_notices() {
                if matches!(notice, Notice::Findings(_) | Notice::Unreceived(_)) {
                    self.heed(notice);
                }
            }
        }
        self.share_findings();
        runtime.waiters.poison.end();
        runtime.waiters.bells.ring_all();
    }
}
