//! A job's life in one node: start the images, watch over them, and collect their results.

mod census;
mod ending;
#[cfg(all(feature = "mpi", not(test)))]
mod handover;
mod inquiry;
mod kernel;
mod report;
mod rivals;
mod startup;
mod stillness;
mod supervisor;
mod threads;
mod whereabouts;

use crate::api::image::Image;
use crate::api::team::{Memberships, Team};
use crate::base::call::{Call, Kind};
use crate::base::config::Config;
use crate::base::envelope::{WORLD, team_id};
use crate::base::error::{Error, ErrorKind, say};
use crate::base::launch::Launch;
use crate::base::line::SourceLine;
use crate::base::observe::Observer;
use crate::base::placement::Plan;
use crate::base::sync::Mutex;
use crate::base::wait::{Crew, Poison, Waiters};
use crate::engine::collective::{NO_OPERATOR, Operation};
use crate::engine::membership::{Grouping, Registry};
use crate::engine::{Actor, Runtime, help, is_error};
use crate::transport::network::{Fabric, Network};
use ending::Ending;
use rivals::Rivals;
use rustix::thread::{Pid, gettid};
use std::convert::Infallible;
use std::fmt::Display;
use std::sync::atomic::Ordering::*;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Once, mpsc};
use std::thread;
use std::time::Instant;
use stillness::Stillness;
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

/// As [`run`], for a function that can fail. See [`Config::try_run`].
///
/// Collective over the nodes.
///
/// # Errors
/// As [`Config::try_run`].
#[track_caller]
pub fn try_run<R: Send, E: Display>(body: impl Fn(&Image) -> Result<R, E> + Sync) -> Result<Vec<R>, Error> {
    Config::from_env()?.try_run(body)
}

impl Config {
    /// Runs `body` once on every image, and returns the results of this node's, in rank order.
    ///
    /// Collective over the nodes that a launcher started. Without a launcher there is one node, MPI
    /// is not started, and any number of jobs may run at once in a process. With one, jobs run one
    /// after another, from the thread that will end the process: it is the one that finalises MPI.
    ///
    /// An `Err` from `body` is a result like any other. To make it end the job, use [`Self::try_run`].
    ///
    /// # Errors
    /// If a setting is bad, or the nodes differ. A job of one node also returns what broke it: a
    /// panic, a bad call, a disagreement or a deadlock. A job that uses MPI prints that and aborts.
    /// So does one whose images have not stopped a second and a half after it broke.
    #[track_caller]
    pub fn run<R: Send>(&self, body: impl Fn(&Image) -> R + Sync) -> Result<Vec<R>, Error> {
        run_job(self, self.connect()?, false, |image| Ok::<_, Infallible>(body(image)))
    }

    /// As [`Self::run`], but the first `Err` that any image returns ends the whole job.
    ///
    /// Collective over the nodes. A `?` may leave arrays, teams and scopes behind on its way.
    ///
    /// ```
    /// let outcome = parweave::Config::default().threads_per_node(2).try_run(|image| {
    ///     let steps: u32 = ["10", "ten"][image.rank()].parse()?;
    ///     Ok::<_, std::num::ParseIntError>(image.world().reduce_all_value(steps, parweave::Sum))
    /// });
    /// assert_eq!(outcome.unwrap_err().to_string(), "image 1 failed: invalid digit found in string");
    /// ```
    ///
    /// # Errors
    /// As [`Self::run`]. An image's error has the kind [`ErrorKind::Program`], and its text.
    #[track_caller]
    pub fn try_run<R: Send, E: Display>(
        &self,
        body: impl Fn(&Image) -> Result<R, E> + Sync,
    ) -> Result<Vec<R>, Error> {
        run_job(self, self.connect()?, true, body)
    }

    fn connect(&self) -> Result<Option<Fabric>, Error> {
        let launch = Launch::detect();
        match launch.is_some() || self.flat {
            true => stillness::starting_mpi(|| Fabric::connect(launch, self.flat)),
            false => Ok(None),
        }
    }
}

/// What came of an image's function.
enum Exit {
    Returned,
    /// With an `Err`, to `run`.
    ReturnedError,
    /// With this text, to `try_run`.
    Failed(String),
}

#[track_caller]
fn run_job<R: Send, E: Display>(
    config: &Config,
    fabric: Option<Fabric>,
    is_fallible: bool,
    body: impl Fn(&Image) -> Result<R, E> + Sync,
) -> Result<Vec<R>, Error> {
    let results = Mutex::new(Vec::new());
    let job = Job::new(config, fabric.as_ref(), is_fallible, SourceLine::caller())?;
    job.run(fabric, &|image| match body(image) {
        // The alternate form of some errors has their causes too.
        Err(error) => Exit::Failed(format!("{error:#}")),
        Ok(result) => {
            let exit = if is_error(&result) { Exit::ReturnedError } else { Exit::Returned };
            let mut results = results.lock();
            results.resize_with(image.node_team().size(), || None);
            results[image.node_team().rank()] = Some(result);
            exit
        }
    })?;
    Ok(results.lock().drain(..).flatten().collect())
}

struct Job {
    config: Config,
    runtime: Arc<Runtime>,
    plan: Arc<Plan>,
    registry: Arc<Registry>,
    crews: Vec<Arc<Crew>>,
    /// Where the user called `run`.
    site: SourceLine,
    /// Images' threads that have started and not ended. Wraps below zero if one ends before it is counted.
    running: AtomicUsize,
    helper_stops: AtomicBool,
    pin_failed: Once,
    whereabouts: Option<whereabouts::Whereabouts>,
}

impl Job {
    fn new(
        config: &Config,
        fabric: Option<&Fabric>,
        is_fallible: bool,
        site: SourceLine,
    ) -> Result<Self, Error> {
        let startup::Agreement { plan, images_per_node, nodes_of_host } = startup::agree(config, fabric)?;
        plan.notes.iter().for_each(|note| say(note));
        // In a flat job every image speaks for itself, so the others need their turns.
        let has_host_alone = nodes_of_host.len() == 1 && !config.flat;
        let mut waiters =
            Waiters::new(plan.images.len(), plan.crowded, has_host_alone, Poison::new(fabric.is_some()));
        (waiters.are_timed, waiters.poison.is_fallible) = (config.is_observed(), is_fallible);
        let mut runtime = Runtime::new(Arc::new(waiters), fabric, &images_per_node);
        runtime.observer = Observer::new(config, runtime.images(), runtime.size()).map(Box::new);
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

    /// Not generic, so that it is compiled once, rather than in every program for every call.
    fn run(self, fabric: Option<Fabric>, body: &(dyn Fn(&Image) -> Exit + Sync)) -> Result<(), Error> {
        let (job, runtime, start) = (&self, &*self.runtime, Instant::now());
        let mut ending = Ending::new(runtime);
        thread::scope(|scope| {
            let helper = runtime.network.as_ref().map(|network| job.start_helper(network, scope)).transpose();
            let started = helper.clone().and_then(|_| {
                (0..runtime.images())
                    .try_for_each(|image| job.start_image(scope, image, move || job.run_image(image, body)))
            });
            started.unwrap_or_else(|error| runtime.waiters.poison.record(error));
            let stillness = Stillness::new(runtime, &job.crews, helper.ok().flatten(), start);
            Supervisor::new(
                runtime,
                &job.registry,
                stillness,
                Rivals::new(&job.plan),
                job.config.stall_timeout,
            )
            .watch(&job.running, &mut ending);
            ending.wind_up(&job.running);
            job.helper_stops.store(true, Release);
            runtime.waiters.bells.relief.wake();
        });
        ending.close(fabric.as_ref());
        runtime.waiters.poison.cause().map_or(Ok(()), Err)
    }

    fn run_image(&self, index: usize, body: &dyn Fn(&Image) -> Exit) {
        let actor = Actor::new(self.runtime.clone(), index);
        let grouping = if self.config.flat { Grouping::Images } else { Grouping::Nodes };
        let memberships = Memberships::new(actor.clone(), self.registry.clone(), grouping);
        // Returning is a collective call, so that leaving early is a disagreement like any other.
        let farewell = Call { site: self.site, ..Call::bare(Kind::Return) };
        self.crews[index].as_image(
            |cause| actor.waiters().spoil(cause),
            || {
                let (all, own) = (0..self.runtime.size(), self.runtime.own_ranks());
                let node_team = (team_id(own.start, 0), Grouping::Nodes);
                let image = Image {
                    actor: actor.clone(),
                    world: Team::new(
                        memberships.join((WORLD, grouping), actor.rank(), farewell, || all.collect()),
                    ),
                    node_team: Team::new(memberships.join(node_team, index, farewell, || own.collect())),
                    plan: self.plan.clone(),
                };
                self.whereabouts.iter().for_each(|whereabouts| whereabouts.add(&image));
                match body(&image) {
                    Exit::Returned => {}
                    Exit::ReturnedError => self.crews[index].note_returned_error(),
                    Exit::Failed(text) => {
                        let message = format!("image {} failed: {text}", actor.rank());
                        return actor.waiters().spoil(Error::new(ErrorKind::Program, message));
                    }
                }
                let returning = actor.observe_call(&farewell, || 0);
                memberships.leave_all(&farewell);
                drop(returning);
                // For the note on any that came too late for their team.
                actor.poll_messages();
                actor.waiters().poison.check();
                // A node that had left could not help to report a fault in a team that it is not in.
                if self.runtime.nodes() > 1 {
                    Operation::of(&image.world, farewell).block(&image.world, NO_OPERATOR.as_ref());
                }
            },
        );
        actor.abandon();
        memberships.abandon();
    }

    fn start_helper<'scope>(
        &'scope self,
        network: &'scope Network,
        scope: &'scope thread::Scope<'scope, '_>,
    ) -> Result<Pid, Error> {
        let (tell, hear) = mpsc::channel();
        let work = move || {
            _ = tell.send(gettid());
            // Failing leaves it on the CPUs that the node started with, which will do.
            _ = self.plan.unpin();
            let tripwire = self.runtime.waiters.tripwire();
            help(&self.runtime, network, &self.helper_stops);
            tripwire.disarm();
        };
        let builder =
            thread::Builder::new().name("parweave helper".into()).stack_size(self.config.stack_size);
        let helper = builder.spawn_scoped(scope, work).map_err(|error| {
            let message = format!("node {} could not start its helper thread: {error}", self.runtime.node);
            Error::new(ErrorKind::Startup, message)
        })?;
        self.runtime.waiters.bells.relief.thread.get_or_init(|| helper.thread().clone());
        Ok(hear.recv().expect("it tells before all else"))
    }
}
