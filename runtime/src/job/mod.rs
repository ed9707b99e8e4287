//! A job's life in one node: start the images, watch over them, and collect their results.

mod census;
mod findings;
#[cfg(all(feature = "mpi", not(test)))]
mod handover;
mod inquiry;
mod report;
mod startup;
mod supervisor;
mod threads;
mod whereabouts;

use crate::call::{Call, Kind};
use crate::collective::{NO_OPERATOR, Operation};
use crate::config::Config;
use crate::error::{Error, say};
use crate::image::Image;
use crate::launch::Launch;
use crate::line::Line;
use crate::network::{Fabric, Network};
use crate::observe::Observer;
use crate::placement::Plan;
use crate::progress::{Actor, Runtime, help};
use crate::sync::Mutex;
use crate::team::{Memberships, Parties, Registry, WORLD, team_id};
use crate::wait::{Crew, Poison, Waiters, as_image};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};
use std::sync::{Arc, Once};
use std::thread;
use supervisor::Supervisor;

/// Runs `body` once on every image, with settings from the `PARWEAVE_*` variables.
///
/// Collective over the nodes. See [`Config::run`].
///
/// # Errors
/// As [`Config::run`].
#[track_caller]
pub fn run<R: Send>(body: impl Fn(&Image) -> R + Sync) -> Result<Vec<R>, Error> {
    Config::from_env()?.run(body)
}

impl Config {
    /// Runs `body` once on every image, and returns the results of this node's, in rank order.
    ///
    /// Collective over the nodes that a launcher started. Without a launcher there is one node, MPI
    /// is not started, and any number of jobs may run at once in a process. With one, jobs run one
    /// after another, from the thread that will end the process: it is the one that finalises MPI.
    ///
    /// # Errors
    /// If a setting is bad, or the nodes differ. A job of one node also returns what broke it: a
    /// panic, a bad call, a disagreement or a deadlock. A job that uses MPI prints that and aborts.
    /// So does one whose images have not stopped a second and a half after it broke.
    #[track_caller]
    pub fn run<R: Send>(&self, body: impl Fn(&Image) -> R + Sync) -> Result<Vec<R>, Error> {
        run_job(self, Fabric::connect(Launch::detect(), self.flat)?, body)
    }
}

#[track_caller]
fn run_job<R: Send>(
    config: &Config,
    fabric: Option<Fabric>,
    body: impl Fn(&Image) -> R + Sync,
) -> Result<Vec<R>, Error> {
    let results = Mutex::new(Vec::new());
    run_images(config, fabric, Line::caller(), &|image| {
        let result = body(image);
        let mut results = results.lock();
        results.resize_with(image.node_team().size(), || None);
        results[image.node_team().rank()] = Some(result);
    })?;
    Ok(results.lock().drain(..).flatten().collect())
}

/// Not generic, so that it is compiled once, rather than in every program for every call.
fn run_images(
    config: &Config,
    fabric: Option<Fabric>,
    site: Line,
    body: &(dyn Fn(&Image) + Sync),
) -> Result<(), Error> {
    let job = Job::new(config, fabric.as_ref(), site)?;
    let poison = &job.runtime.waiters.poison;
    thread::scope(|scope| {
        let job = &job;
        let stop_helper = job.runtime.network.as_ref().map(|network| job.start_helper(network, scope));
        let started = (0..job.runtime.images())
            .try_for_each(|image| job.start_image(scope, image, move || job.run_image(image, body)));
        started.unwrap_or_else(|error| poison.record(error));
        Supervisor::new(&job.runtime, &job.registry, &job.crews, config.stall_timeout).watch(&job.running);
        stop_helper.into_iter().for_each(|stop| stop());
    });
    if let Some((network, fabric)) = job.runtime.network.as_ref().zip(fabric.as_ref()) {
        network.close(fabric);
    }
    poison.end();
    job.runtime.waiters.bells.ring_all();
    poison.cause().map_or(Ok(()), Err)
}

struct Job {
    config: Config,
    runtime: Arc<Runtime>,
    plan: Arc<Plan>,
    registry: Arc<Registry>,
    crews: Vec<Arc<Crew>>,
    /// Where the user called `run`.
    site: Line,
    /// Images' threads that have started and not ended. Wraps below zero if one ends before it is counted.
    running: AtomicUsize,
    helper_stops: AtomicBool,
    pin_failed: Once,
    whereabouts: Option<whereabouts::Whereabouts>,
}

impl Job {
    fn new(config: &Config, fabric: Option<&Fabric>, site: Line) -> Result<Self, Error> {
        let startup::Agreement { plan, images_per_node, nodes_of_host } = startup::agree(config, fabric)?;
        plan.notes.iter().for_each(|note| say(note));
        // In a flat job every image speaks for itself, so the others need their turns.
        let has_host_alone = nodes_of_host.len() == 1 && !config.flat;
        let mut waiters =
            Waiters::new(plan.images.len(), plan.crowded, has_host_alone, Poison::new(fabric.is_some()));
        waiters.are_timed = config.profile || config.trace.is_some();
        let mut runtime = Runtime::new(Arc::new(waiters), fabric, &images_per_node);
        let observer =
            || Observer::new(runtime.images(), config.trace.as_ref().map(|_| runtime.size())).into();
        runtime.observer = runtime.waiters.are_timed.then(observer);
        runtime.nodes_of_host = nodes_of_host;
        let runtime = Arc::new(runtime);

        let domains = plan.images.iter().map(|place| [place.cache, place.numa, place.package]).collect();
        Ok(Self {
            config: config.clone(),
            plan: Arc::new(plan),
            registry: Registry::new(domains),
            crews: runtime.own_ranks().map(Crew::new).collect(),
            runtime,
            site,
            running: AtomicUsize::new(0),
            helper_stops: AtomicBool::new(false),
            pin_failed: Once::new(),
            whereabouts: config.show_placement.then(Default::default),
        })
    }

    fn run_image(&self, index: usize, body: &dyn Fn(&Image)) {
        let actor = Actor { runtime: self.runtime.clone(), image: index };
        let parties = if self.config.flat { Parties::Images } else { Parties::Nodes };
        let memberships = Memberships::new(actor.clone(), self.registry.clone(), parties);
        // Returning is a collective call, so that leaving early is a disagreement like any other.
        let farewell = Call { site: self.site, ..Call::bare(Kind::Return) };
        as_image(actor.waiters(), || {
            let (all, own) = (0..self.runtime.size(), self.runtime.own_ranks());
            let node_team = (team_id(own.start, 0), Parties::Nodes);
            let image = Image {
                actor: actor.clone(),
                world: memberships.join((WORLD, parties), actor.rank(), farewell, || all.collect()),
                node_team: memberships.join(node_team, index, farewell, || own.collect()),
                plan: self.plan.clone(),
            };
            self.whereabouts.iter().for_each(|whereabouts| whereabouts.add(&image));
            body(&image);
            let returning = actor.observe_call(&farewell, || 0);
            memberships.leave_all(&farewell);
            drop(returning);
            self.runtime
                .observer
                .iter()
                .for_each(|observer| findings::report(&image, observer, &self.config));
            // A node that had left could not help to report a fault in a team that it is not in.
            if self.runtime.nodes() > 1 {
                Operation::of(&image.world, farewell).block(&image.world, NO_OPERATOR.as_ref());
            }
        });
        actor.abandon();
        memberships.abandon();
    }

    /// Returns the way to stop it.
    fn start_helper<'scope>(
        &'scope self,
        network: &'scope Network,
        scope: &'scope thread::Scope<'scope, '_>,
    ) -> impl FnOnce() {
        let helper = thread::Builder::new()
            .name("parweave helper".into())
            .stack_size(self.config.stack_size)
            .spawn_scoped(scope, || {
                // Failing leaves it on the CPUs that the node started with, which will do.
                _ = self.plan.unpin();
                let tripwire = self.runtime.waiters.tripwire();
                help(&self.runtime, network, &self.helper_stops);
                tripwire.disarm();
            });
        let helper = helper.expect("a thread for the network's helper").thread().clone();
        self.runtime.waiters.bells.relief.get_or_init(|| helper.clone());
        move || {
            self.helper_stops.store(true, Release);
            helper.unpark();
        }
    }
}
