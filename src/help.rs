//! The examples that end each `--help`.

/// Arguments, and what they do. A command shows all of its own, and the first of each command below it.
const EXAMPLES: &[(&str, &str)] = &[
    ("run --threads-per-node 8 ./solver input.dat", "One node of 8 images, without MPI"),
    ("run --nodes 2 --threads-per-node 4 --show-placement ./solver", "Two nodes on this host"),
    ("run --hosts alpha,beta --profile ./solver", "A node on each host, and where the time went"),
    ("bench collectives --nodes 2 --threads-per-node 2", "Check a new machine"),
    ("bench collectives --sections E --max-bytes 1M --plot collectives.svg", "Draw one section"),
    ("bench barrier --threads-per-node 8 --try", "Finish each barrier by polling"),
    ("bench collect --sizes 64:64k --uneven --full", "Unequal pieces, with every column"),
    ("bench multisend windows --threads 1,2,4", "Message rate against sending threads"),
    ("bench semaphores --traffic ping_pong --format json", "Latencies, for a script to read"),
    ("bench yardstick broadcast reduce_all --plot times.svg", "Draw time against size"),
    ("cc -O2 app.c util.c -lm -o app", "Build an OpenSHMEM program"),
    ("topology --nodes 2 --pin spread", "Where two nodes' images would run"),
    (
        "completions bash > ~/.local/share/bash-completion/completions/parweave",
        "Complete commands and flags in bash",
    ),
    ("completions zsh > ~/.zfunc/_parweave", "In zsh, with ~/.zfunc in fpath"),
    ("completions fish > ~/.config/fish/completions/parweave.fish", "In fish"),
];

/// Gives `command` and all below it their examples. `path` is the words that lead to it, each with a space after.
pub fn with_examples(command: clap::Command, path: &str) -> clap::Command {
    let mut examples = Vec::from_iter(EXAMPLES.iter().filter(|(words, _)| words.starts_with(path)));
    if command.has_subcommands() {
        examples.dedup_by_key(|(words, _)| words[path.len()..].split(' ').next());
    }
    let text: String =
        examples.iter().map(|(words, what)| format!("\n  # {what}\n  parweave {words}")).collect();
    let style = *command.get_styles().get_header();
    let command = if text.is_empty() {
        command
    } else {
        command.after_help(format!("{style}Examples:{style:#}{text}"))
    };
    command.mut_subcommands(|below| {
        let path = format!("{path}{} ", below.get_name());
        with_examples(below, &path)
    })
}

#[cfg(test)]
mod tests {
    use super::EXAMPLES;

    #[test]
    fn every_example_is_accepted() {
        for (line, _) in EXAMPLES {
            let words = ["parweave"].into_iter().chain(line.split(' ').take_while(|&word| word != ">"));
            crate::command().try_get_matches_from(words).unwrap_or_else(|error| panic!("{line}: {error}"));
        }
    }

    #[test]
    fn every_command_shows_an_example() {
        let mut commands = vec![crate::command()];
        while let Some(command) = commands.pop() {
            let has_help = !command.is_disable_help_flag_set();
            assert!(!has_help || command.get_after_help().is_some(), "{} has no example", command.get_name());
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
