//! Whether a launcher started this process, told from the variables that launchers set.

/// Slurm gives numbers from here up to the steps that hold a batch script or an `salloc` shell.
const FIRST_RESERVED_SLURM_STEP: usize = 0xffff_fff0;

/// What a launcher has told this process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Launch {
    /// How many processes it started. Not every launcher says.
    pub nodes: Option<usize>,
}

impl Launch {
    pub(crate) fn detect() -> Option<Self> {
        Self::from_variables(variable)
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let is_set = |name: &str| variable(name).is_some();
        let number = |name: &str| variable(name)?.trim().parse::<usize>().ok();

        if let Some(nodes) = number("OMPI_COMM_WORLD_SIZE") {
            return Some(Self { nodes: Some(nodes) });
        }
        // `srun --pty` makes a step too, but what the user starts from its shell is not its task.
        let in_step = number("SLURM_STEP_ID").is_some_and(|step| step < FIRST_RESERVED_SLURM_STEP);
        let step_tasks = number("SLURM_STEP_NUM_TASKS").filter(|_| in_step && !is_set("SLURM_PTY_PORT"));
        let nodes = number("PMI_SIZE").or(step_tasks);
        let launched = nodes.is_some() || ["PMIX_RANK", "PMI_RANK", "PMI_PORT"].into_iter().any(is_set);
        launched.then_some(Self { nodes })
    }
}

/// A variable that is set, and not empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether `mpirun`, `srun` or another MPI launcher started this process. A batch script or an
/// allocation's shell is not a launcher. Not collective.
pub fn is_launched() -> bool {
    Launch::detect().is_some()
}

/// How many nodes the launcher started, if there is a launcher and it says. Not collective.
pub fn launched_nodes() -> Option<usize> {
    Launch::detect()?.nodes
}

#[cfg(test)]
mod tests {
    use super::Launch;

    fn detect(variables: &str) -> Option<Launch> {
        Launch::from_variables(|wanted| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|&(name, _)| name == wanted).map(|(_, value)| value.to_owned())
        })
    }

    #[test]
    fn each_launcher_is_recognised() {
        for (variables, nodes) in [
            ("OMPI_COMM_WORLD_SIZE=3 PMIX_RANK=0 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1", Some(3)),
            ("PMI_SIZE=4 PMI_RANK=1 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2", Some(4)),
            ("SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2", Some(2)),
            ("PMIX_RANK=0", None),
        ] {
            assert_eq!(detect(variables).unwrap().nodes, nodes, "{variables}");
        }
    }

    #[test]
    fn scripts_and_shells_in_an_allocation_are_not_launches() {
        for variables in [
            "",
            "SLURM_JOB_ID=7 SLURM_NTASKS=4 SLURM_PROCID=0",
            "SLURM_JOB_ID=7 SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=1",
            "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=4000",
        ] {
            assert_eq!(detect(variables), None, "{variables}");
        }
    }
}
