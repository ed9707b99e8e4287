//! An image's threads: a rayon pool, on whose first worker the image itself runs.
//!
//! So a plain `par_iter` in the image's code uses the image's own cores, even if it has only one.

use super::Job;
use crate::base::error::{Error, ErrorKind, say};
use crate::base::wait::unwinding_cause;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::thread;

scoped_tls_hkt::scoped_thread_local! {
    /// What a pool's first worker is to run. A job of rayon's could not borrow it.
    static MAIN: for<'a> &'a (dyn Fn() + 'a)
}

impl Job {
    /// Starts the threads of the node's `index`-th image. They end once `main` and its jobs have.
    pub(super) fn start_image<'scope>(
        &'scope self,
        scope: &'scope thread::Scope<'scope, '_>,
        index: usize,
        main: impl Fn() + Send + 'scope,
    ) -> Result<(), Error> {
        let rank = self.runtime.rank_of(index);
        let mut main = Some(main);
        let spawn = |worker: rayon::ThreadBuilder| {
            let (number, crew) = (worker.index(), Arc::clone(&self.crews[index]));
            let name = if number == 0 { format!("image {rank}") } else { format!("image {rank}.{number}") };
            let main = main.take_if(|_| number == 0);
            let work = move || {
                if let Err(error) = self.plan.pin_worker(index, number) {
                    self.pin_failed
                        .call_once(|| say(&format_args!("pinning failed, so images run unpinned: {error}")));
                }
                crew.enlist();
                match main {
                    Some(main) => MAIN.set(&main, || worker.run()),
                    None => worker.run(),
                }
                self.running.fetch_sub(1, Release);
                self.runtime.waiters.poison.wake_supervisor();
            };
            thread::Builder::new().name(name).stack_size(self.config.stack_size).spawn_scoped(scope, work)?;
            self.running.fetch_add(1, Relaxed);
            Ok(())
        };
        let waiters = self.runtime.waiters.clone();
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(self.config.cores_per_image)
            .panic_handler(move |_| waiters.spoil(unwinding_cause()))
            .spawn_handler(spawn)
            .build()
            .map_err(|error| {
                Error::new(ErrorKind::Startup, format!("image {rank} could not start its threads: {error}"))
            })?;
        pool.spawn_broadcast(|worker| {
            if worker.index() == 0 {
                MAIN.with(|main| main());
            }
        });
        Ok(())
    }
}
