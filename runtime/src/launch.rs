//! Whether a launcher started this process, told from the variables that launchers set.

/// Slurm gives numbers from here up to the steps that hold a batch script or an `salloc` shell.
const FIRST_RESERVED_SLURM_STEP: usize = 0xffff_fff0;

/// Open MPI 4 passes on the options that choose a binding as these variables.
const OPEN_MPI_BINDING_CHOICES: [&str; 8] = [
    "OMPI_MCA_hwloc_base_binding_policy",
    "OMPI_MCA_hwloc_base_cpu_list",
    "OMPI_MCA_hwloc_base_cpu_set",
    "OMPI_MCA_rmaps_base_mapping_policy",
    "OMPI_MCA_rmaps_rank_file_path",
    "OMPI_MCA_orte_rankfile",
    "PRTE_MCA_hwloc_default_binding_policy",
    "PRTE_MCA_rmaps_default_mapping_policy",
];

/// What a launcher has told this process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Launch {
    /// How many processes it started. Not every launcher says.
    pub nodes: Option<usize>,
    /// Open MPI gives each process of so small a job one core, and no variable asks for a binding.
    pub binds_unasked: bool,
}

impl Launch {
    pub(crate) fn detect() -> Option<Self> {
        Self::from_variables(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let is_set = |name: &str| variable(name).is_some();
        let number = |name: &str| variable(name)?.trim().parse::<usize>().ok();

        if let Some(nodes) = number("OMPI_COMM_WORLD_SIZE") {
            let binds_unasked = nodes <= 2 && !OPEN_MPI_BINDING_CHOICES.into_iter().any(is_set);
            return Some(Self { nodes: Some(nodes), binds_unasked });
        }
        // `srun --pty` makes a step too, but what the user starts from its shell is not its task.
        let in_step = number("SLURM_STEP_ID").is_some_and(|step| step < FIRST_RESERVED_SLURM_STEP);
        let step_tasks = number("SLURM_STEP_NUM_TASKS").filter(|_| in_step && !is_set("SLURM_PTY_PORT"));
        let nodes = number("PMI_SIZE").or(step_tasks);
        let launched = nodes.is_some() || ["PMIX_RANK", "PMI_RANK", "PMI_PORT"].into_iter().any(is_set);
        launched.then_some(Self { nodes, binds_unasked: false })
    }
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

    #[test]
    fn only_open_mpis_own_choice_of_binding_is_unasked() {
        let unasked = |variables| detect(variables).unwrap().binds_unasked;
        assert!(unasked("OMPI_COMM_WORLD_SIZE=2"));
        assert!(!unasked("OMPI_COMM_WORLD_SIZE=3"));
        assert!(!unasked("OMPI_COMM_WORLD_SIZE=1 OMPI_MCA_hwloc_base_binding_policy=core"));
        assert!(!unasked("PMI_SIZE=1"));
    }
}
