//! The variables that MPI must not see as it starts, and those that it must.

use super::super::identity::Identity;
use crate::base::launch::variable;

/// Each variable's name, and its new value if it keeps one.
pub(super) fn changes(is_launched: bool) -> Vec<(String, Option<&'static str>)> {
    let inherited = inherited_from_slurm(is_launched);
    let is_stale =
        |name: &String| inherited.iter().any(|start| name.starts_with(start)) && !name.contains("_MCA_");
    let stale = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(is_stale);
    // Open MPI 4 would start a daemon, which fails where there is no `ssh`.
    let is_isolated = !is_launched && Identity::of_headers() == Some(Identity::OpenMpi(4));
    let isolation = is_isolated.then(|| ("OMPI_MCA_ess_singleton_isolated".into(), Some("1")));
    stale.map(|name| (name, None)).chain(isolation).collect()
}

/// How the names start of the variables that belong to a Slurm step, such as a shell's, of which this
/// process is no task. MPI would wait for that step's tasks, or refuse to choose between two launchers.
fn inherited_from_slurm(is_launched: bool) -> &'static [&'static str] {
    let Some(step) = variable("SLURM_STEP_ID") else { return &[] };
    let step_speaks_pmi2 =
        variable("SLURM_JOB_ID").is_some_and(|job| variable("PMI_JOBID") == Some(format!("{job}.{step}")));
    let has_slurms_pmix = variable("PMIX_NAMESPACE").is_some_and(|name| name.starts_with("slurm."));
    if !is_launched {
        &["PMI_", "PMIX_", "PALS_", "SLURM_STEP"]
    } else if has_slurms_pmix && (step_speaks_pmi2 || variable("MPI_LOCALNRANKS").is_some()) {
        &["PMIX_"]
    } else {
        &[]
    }
}
