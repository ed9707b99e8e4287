//! Running inside a program that has started MPI itself.

use super::run_job;
use crate::api::image::Image;
use crate::base::config::Config;
use crate::base::error::Error;
use crate::transport::network::Fabric;
use std::convert::Infallible;
use std::fmt::Display;

impl Config {
    /// As [`Config::run`], with the ranks of `communicator` as the nodes. Collective over it.
    ///
    /// The job talks on private copies of the communicator, and never finalises MPI. If it fails, it
    /// aborts all of MPI's world. Only at `MPI_THREAD_MULTIPLE` may the program call MPI during the job.
    ///
    /// # Errors
    /// As [`Config::run`], and if MPI runs below `MPI_THREAD_SERIALIZED`.
    #[track_caller]
    pub fn run_on<R: Send>(
        &self,
        communicator: &impl mpi::traits::Communicator,
        body: impl Fn(&Image) -> R + Sync,
    ) -> Result<Vec<R>, Error> {
        run_job(self, Some(Fabric::over(communicator)?), false, |image| Ok::<_, Infallible>(body(image)))
    }

    /// As [`Config::try_run`], on the ranks of `communicator` as in [`Config::run_on`]. Collective over it.
    ///
    /// # Errors
    /// As those two.
    #[track_caller]
    pub fn try_run_on<R: Send, E: Display>(
        &self,
        communicator: &impl mpi::traits::Communicator,
        body: impl Fn(&Image) -> Result<R, E> + Sync,
    ) -> Result<Vec<R>, Error> {
        run_job(self, Some(Fabric::over(communicator)?), true, body)
    }
}
