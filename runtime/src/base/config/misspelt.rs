//! Variables that were meant as settings, but that nothing reads.

use super::declared::SETTINGS;

const PREFIX: &str = "PARWEAVE_";
/// What the `parweave` command and the build read, besides the settings.
const OTHERS: [&str; 6] = [
    "PARWEAVE_LAUNCHER",
    "PARWEAVE_CC",
    "PARWEAVE_CXX",
    "PARWEAVE_IN_CC",
    "PARWEAVE_ANY_MPI",
    "PARWEAVE_BENCH_PROGRESS",
];
/// How alike two names must be, from 0 to 1, for one to be offered for the other.
const ALIKE: f64 = 0.75;

/// A note for each such variable in the environment.
pub(crate) fn misspelt_variables() -> Vec<String> {
    std::env::vars_os().filter_map(|(name, _)| note_on(name.to_str()?)).collect()
}

fn note_on(name: &str) -> Option<String> {
    let known = || SETTINGS.iter().map(|setting| setting.variable).chain(OTHERS);
    let tidy = name.to_uppercase().replace('-', "_");
    let (prefix, typed) = tidy.split_once('_')?;
    if known().any(|known| known == name) || strsim::damerau_levenshtein(prefix, "PARWEAVE") > 1 {
        return None;
    }
    let likeness = |known: &str| {
        let known = &known[PREFIX.len()..];
        let shares_word = known.split('_').any(|word| typed.split('_').any(|typed| typed == word));
        strsim::jaro_winkler(typed, known) + if shares_word { ALIKE } else { 0.0 }
    };
    let likeliest = known().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    Some(match likeliest.filter(|known| likeness(known) >= ALIKE) {
        Some(meant) => format!("{name} is not a setting, and is ignored; did you mean {meant}?"),
        None => format!("{name} is not a setting, and is ignored"),
    })
}

#[cfg(test)]
mod tests {
    use super::note_on;

    #[test]
    fn a_near_miss_gets_the_name_that_was_meant() {
        for (typed, meant) in [
            ("PARWEAVE_THREADS", "PARWEAVE_THREADS_PER_NODE"),
            ("PARWEAVE_NUM_THREADS", "PARWEAVE_THREADS_PER_NODE"),
            ("PARWEAVE_CORES", "PARWEAVE_CORES_PER_IMAGE"),
            ("PARWEAVE_TIMEOUT", "PARWEAVE_STALL_TIMEOUT"),
            ("PARWEAVE_PROFLIE", "PARWEAVE_PROFILE"),
            ("PARWEVE_PIN", "PARWEAVE_PIN"),
            ("parweave_stack-size", "PARWEAVE_STACK_SIZE"),
        ] {
            assert!(note_on(typed).unwrap().ends_with(&format!("did you mean {meant}?")), "{typed}");
        }
        assert!(note_on("PARWEAVE_HOME").unwrap().ends_with("is ignored"));
        assert_eq!(
            ["PARWEAVE_PIN", "PARWEAVE_CC", "PATH", "OMP_NUM_THREADS"].map(note_on),
            [const { None }; 4]
        );
    }
}
