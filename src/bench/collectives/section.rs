//! The nine pairs of sync modes, lettered A to I.

use std::fmt;

use parweave::{Entry, Exit};

const ENTRIES: [Entry; 3] = [Entry::No, Entry::My, Entry::All];
const EXITS: [Exit; 3] = [Exit::No, Exit::My, Exit::All];
const MODE_NAMES: [&str; 3] = ["no", "my", "all"];
pub const LETTERS: &str = "ABCDEFGHI";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Section(usize);

/// A choice of sections, in the order of their letters.
#[derive(Clone, Debug)]
pub struct Sections(pub Vec<Section>);

impl Section {
    pub fn letter(self) -> char {
        char::from(LETTERS.as_bytes()[self.0])
    }

    pub fn modes(self) -> (Entry, Exit) {
        (ENTRIES[self.0 / 3], EXITS[self.0 % 3])
    }

    pub fn mode_names(self) -> (&'static str, &'static str) {
        (MODE_NAMES[self.0 / 3], MODE_NAMES[self.0 % 3])
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (entry, exit) = self.mode_names();
        write!(f, "{} {entry}/{exit}", self.letter())
    }
}

impl Sections {
    /// Parses letters in either case, with or without commas.
    pub fn parse(text: &str) -> Result<Self, String> {
        let letters = text.to_ascii_uppercase().replace(',', "");
        if letters.is_empty() || !letters.chars().all(|letter| LETTERS.contains(letter)) {
            return Err("expected letters from A to I, such as E or AEI".into());
        }
        let all = (0..LETTERS.len()).map(Section);
        Ok(Self(all.filter(|section| letters.contains(section.letter())).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn letters_choose_modes_with_the_exit_mode_changing_fastest() {
        let Sections(sections) = Sections::parse("i,bDb").unwrap();
        assert_eq!(
            sections.iter().map(Section::to_string).collect::<Vec<_>>(),
            ["B no/my", "D my/no", "I all/all"]
        );
        assert!(matches!(sections[0].modes(), (Entry::No, Exit::My)));
    }
}
