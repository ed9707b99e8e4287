//! Whether a launcher started this process, told from the variables that launchers set.

use procfs::process::Process;

/// Slurm gives numbers from here up to the steps that hold a batch script or an `salloc` shell.
const FIRST_RESERVED_SLURM_STEP: usize = 0xffff_fff0;

/// A launcher that sets one of these need not say how many processes it started.
const RANK_VARIABLES: [&str; 4] = ["PMIX_RANK", "PMI_RANK", "PMI_PORT", "PALS_RANKID"];

/// What a launcher has told this process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Launch {
    /// How many processes it started. Not every launcher says.
    pub nodes: Option<usize>,
}

impl Launch {
    pub(crate) fn detect() -> Option<Self> {
        Self::from_variables(variable, SlurmTask::of)
    }

    fn from_variables(
        variable: impl Fn(&str) -> Option<String>,
        slurm_task: impl Fn(usize) -> SlurmTask,
    ) -> Option<Self> {
        let is_set = |name: &str| variable(name).is_some();
        let number = |name: &str| variable(name)?.trim().parse::<usize>().ok();
        let pmi_size = number("PMI_SIZE");

        // Open MPI and Hydra come first: their processes inherit the variables of any Slurm step around them.
        if let nodes @ Some(_) = number("OMPI_COMM_WORLD_SIZE") {
            return Some(Self { nodes });
        }
        if is_set("MPI_LOCALNRANKS") {
            return Some(Self { nodes: pmi_size.filter(|_| !is_set("PMI_PORT")) });
        }

        let in_step = number("SLURM_STEP_ID").is_some_and(|step| step < FIRST_RESERVED_SLURM_STEP);
        let step_tasks = number("SLURM_STEP_NUM_TASKS").filter(|_| in_step);
        // The shell of `srun --pty` has all the variables of an MPI process, and hands them down: to
        // programs, to batch scripts, and to the tasks of another `srun`. Only the last are launched.
        let is_inherited = match number("SLURM_TASK_PID").map(slurm_task) {
            Some(SlurmTask::Script) => in_step,
            _ if !is_set("SLURM_PTY_PORT") => false,
            None | Some(SlurmTask::Shell) => true,
            Some(SlurmTask::OnTerminal) => step_tasks.is_none_or(|tasks| tasks == 1),
            Some(SlurmTask::Detached) => false,
        };
        if is_inherited {
            // What differs from the step's is the work of a launcher in between.
            let nodes = pmi_size.filter(|&size| size != step_tasks.unwrap_or(1));
            let is_foreign = is_set("PMI_PORT")
                || variable("PMIX_NAMESPACE").is_some_and(|name| !name.starts_with("slurm."));
            return (nodes.is_some() || is_foreign).then_some(Self { nodes });
        }
        // Slurm's plugins set `PMI_JOBID` beside their size, which may be that of an outer step.
        let nodes = if is_set("PMI_JOBID") { step_tasks.or(pmi_size) } else { pmi_size.or(step_tasks) };
        (nodes.is_some() || RANK_VARIABLES.into_iter().any(is_set)).then_some(Self { nodes })
    }
}

/// A variable that is set, and not empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// What Slurm started: this process, or one that it descends from.
#[derive(Clone, Copy, Debug)]
enum SlurmTask {
    /// A batch script.
    Script,
    /// An interactive shell, which has given this process a group of its own.
    Shell,
    /// Any other program with a terminal.
    OnTerminal,
    /// A program without one.
    Detached,
}

impl SlurmTask {
    fn of(pid: usize) -> Self {
        let stat = |pid| Process::new(pid).and_then(|process| process.stat()).ok();
        let has_word = |pid, ending| {
            let words = Process::new(pid).and_then(|process| process.cmdline());
            words.is_ok_and(|words| words.iter().any(|word| word.trim_end().ends_with(ending)))
        };
        let own = stat(std::process::id() as i32);
        match (i32::try_from(pid).ok().and_then(stat), own) {
            // A script may have been replaced by its last command, and Slurm's daemon may be hidden from us.
            (Some(task), _) if has_word(task.pid, "/slurm_script") || has_word(task.ppid, ".batch]") => {
                Self::Script
            }
            (Some(task), _) if task.tty_nr == 0 => Self::Detached,
            (Some(task), Some(own)) if task.pgrp == own.pgrp => Self::OnTerminal,
            // The task is outside our container.
            (None, Some(own)) if own.tty_nr == 0 => Self::Detached,
            _ => Self::Shell,
        }
    }
}

/// Whether `mpirun`, `srun` or another MPI launcher started this process. A batch script, an
/// allocation's shell or the shell of `srun --pty` is not a launcher. Not collective.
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
    use super::SlurmTask::{self, *};

    /// What `srun --pty -n 4` sets, and then what each of its MPI plugins adds.
    const PTY: &str = "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=4000 SLURM_TASK_PID=9";
    const PLUGINS: [&str; 4] = [
        "",
        "PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.7.0",
        "PMI_RANK=0 PMI_SIZE=4 PMI_JOBID=7.0",
        "PMI_RANK=0 PMI_SIZE=4 PMI_JOBID=7 PALS_RANKID=0",
    ];

    /// The launch's node count. A later value of a variable replaces an earlier one.
    fn detect(variables: &str, task: SlurmTask) -> Option<Option<usize>> {
        let variable = |wanted: &str| {
            let mut pairs = variables.rsplit(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|&(name, _)| name == wanted).map(|(_, value)| value.to_owned())
        };
        Launch::from_variables(variable, |_| task).map(|launch| launch.nodes)
    }

    #[test]
    fn each_launcher_is_recognised() {
        for (variables, nodes) in [
            ("OMPI_COMM_WORLD_SIZE=3 PMIX_RANK=0 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1", Some(3)),
            ("PMI_SIZE=4 PMI_RANK=1 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2", Some(4)),
            ("SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_TASK_PID=9", Some(2)),
            ("PMIX_RANK=0", None),
            ("PALS_RANKID=0", None),
        ] {
            assert_eq!(detect(variables, Detached), Some(nodes), "{variables}");
        }
        assert_eq!(detect("SLURM_TASK_PID=9 PALS_RANKID=0", Script), Some(None));
    }

    #[test]
    fn scripts_and_shells_in_an_allocation_are_not_launches() {
        for variables in [
            "",
            "SLURM_JOB_ID=7 SLURM_NTASKS=4 SLURM_PROCID=0",
            "SLURM_JOB_ID=7 SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=1",
            "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=4000",
        ] {
            assert_eq!(detect(variables, Detached), None, "{variables}");
        }
        for plugin in PLUGINS {
            for task in [Shell, Script] {
                assert_eq!(detect(&format!("{PTY} {plugin}"), task), None, "{plugin} {task:?}");
            }
        }
    }

    #[test]
    fn a_launcher_inside_a_shell_of_srun_is_recognised() {
        for plugin in PLUGINS {
            for (launcher, task, nodes) in [
                ("OMPI_COMM_WORLD_SIZE=2", Shell, Some(2)),
                ("MPI_LOCALNRANKS=4 PMI_SIZE=4", Shell, Some(4)),
                ("MPI_LOCALNRANKS=2 PMI_PORT=alpha:4001", Shell, None),
                ("MPI_LOCALNRANKS=2 PMI_SIZE=2 SLURM_STEP_ID=1 SLURM_STEP_NUM_TASKS=1", Detached, Some(2)),
                ("PMI_SIZE=3", Shell, Some(3)),
                ("PMIX_RANK=0 PMIX_NAMESPACE=prterun@1", Shell, None),
                ("SLURM_STEP_ID=1 SLURM_STEP_NUM_TASKS=2", Detached, Some(2)),
            ] {
                let variables = format!("{PTY} {plugin} {launcher}");
                assert_eq!(detect(&variables, task), Some(nodes), "{variables}");
            }
        }
    }

    #[test]
    fn the_task_with_the_terminal_joins_the_others() {
        assert_eq!(detect(PTY, OnTerminal), Some(Some(4)));
        assert_eq!(detect(&format!("{PTY} SLURM_STEP_NUM_TASKS=1 PMI_SIZE=1"), OnTerminal), None);
    }
}
