//! What a compiler's command line asks for.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::bail;

/// Options whose value is the next word, which is then no input.
const TAKE_A_VALUE: &str = "-o --output -x -I -L -D -U -T -u -z -e -B -MF -MT -MQ -include -imacros -isystem -iquote -idirafter \
    -isysroot -iprefix -Xlinker -Xassembler -Xpreprocessor -Xclang -target --param --sysroot";
/// Options that stop before a program is linked.
const STOP_EARLY: &str = "-c -S -E -M -MM -fsyntax-only -r -###";
/// Options that ask for another kind of executable, or for a standard library, which must come after the kit.
const DROPPED: &str = "-pie -no-pie -fpie -fPIE -fno-pie -fno-PIE -fno-pic -fno-PIC -lstdc++ -lc";
const CXX_ENDINGS: &str = "cc cpp cxx c++ cp C CPP ii";
const HEADER_ENDINGS: &str = "h hh hpp hxx";
/// Response files may name one another, and themselves.
const DEEPEST_RESPONSE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// There is no input, as with `--version`.
    Answer,
    /// An object file, or something earlier.
    Part,
    /// A shared library, whose OpenSHMEM calls go to the program that loads it.
    Library,
    Program,
}

pub struct Arguments {
    /// For the compiler.
    pub words: Vec<OsString>,
    pub goal: Goal,
    pub output: PathBuf,
    /// Whether the C++ library is needed.
    pub has_cxx: bool,
}

fn is_in(list: &str, word: &[u8]) -> bool {
    list.split_whitespace().any(|listed| listed.as_bytes() == word)
}

/// Adds a word, or else the words in the response file that it names.
fn expand(word: &OsString, depth: usize, all: &mut Vec<OsString>) {
    let file = word.as_bytes().strip_prefix(b"@").filter(|_| depth < DEEPEST_RESPONSE);
    let text = file.and_then(|file| std::fs::read(std::ffi::OsStr::from_bytes(file)).ok());
    match text.and_then(|text| shlex::bytes::split(&text)) {
        Some(words) => words.into_iter().for_each(|word| expand(&OsString::from_vec(word), depth + 1, all)),
        None => all.push(word.clone()),
    }
}

impl Arguments {
    pub fn read(mut words: Vec<OsString>) -> anyhow::Result<Self> {
        let mut all = Vec::new();
        words.iter().for_each(|word| expand(word, 0, &mut all));
        let (mut has_input, mut stops, mut is_library, mut is_static, mut has_cxx) = Default::default();
        // A header by itself is precompiled, and nothing is linked.
        let mut has_linked = false;
        let mut output = &b"a.out"[..];
        let mut rest = all.iter().map(|word| word.as_bytes());
        while let Some(word) = rest.next() {
            let value = if is_in(TAKE_A_VALUE, word) { rest.next() } else { None };
            match (word, value) {
                (b"-o" | b"--output", Some(file)) | ([b'-', b'o', file @ ..], None) => output = file,
                (b"-x", Some(language)) | ([b'-', b'x', language @ ..], None) => {
                    has_cxx |= language == b"c++"
                }
                (b"-shared", _) => is_library = true,
                (b"-static" | b"-static-pie", _) => is_static = true,
                ([b'-', b'l', name @ ..], _) => {
                    (has_input, has_linked, has_cxx) = (true, true, has_cxx || name == b"stdc++")
                }
                ([b'-', _, ..], _) => {
                    stops |= is_in(STOP_EARLY, word);
                    output = word.strip_prefix(b"--output=").unwrap_or(output);
                }
                _ => {
                    let ending = Path::new(std::ffi::OsStr::from_bytes(word)).extension().unwrap_or_default();
                    has_linked |= !is_in(HEADER_ENDINGS, ending.as_bytes());
                    (has_input, has_cxx) = (true, has_cxx || is_in(CXX_ENDINGS, ending.as_bytes()));
                }
            }
        }
        let goal = match (has_input, stops || !has_linked, is_library) {
            (false, ..) => Goal::Answer,
            (_, true, _) => Goal::Part,
            (_, _, true) => Goal::Library,
            _ if is_static => {
                bail!("cannot link with -static: each PE loads a copy of the program, as a shared object")
            }
            _ => Goal::Program,
        };
        if matches!(goal, Goal::Part | Goal::Program) {
            words.retain(|word| !is_in(DROPPED, word.as_bytes()));
        }
        Ok(Self { words, goal, output: OsString::from_vec(output.to_vec()).into(), has_cxx })
    }
}

#[cfg(test)]
mod tests {
    use super::{Arguments, Goal};

    #[test]
    fn a_command_line_tells_its_goal_its_output_and_its_language() {
        for (line, expected) in [
            ("--version", (Goal::Answer, "a.out", false)),
            ("-v -I include -o x", (Goal::Answer, "x", false)),
            ("-MD -MF a.cpp -c a.c -oa.o", (Goal::Part, "a.o", false)),
            ("all.h -o all.h.gch", (Goal::Part, "all.h.gch", false)),
            ("-E -", (Goal::Part, "a.out", false)),
            ("-shared a.o -o liba.so", (Goal::Library, "liba.so", false)),
            ("a.c b.cpp -Xlinker -E --output=app", (Goal::Program, "app", true)),
            ("a.o -lstdc++", (Goal::Program, "a.out", true)),
        ] {
            let read = Arguments::read(line.split(' ').map(Into::into).collect()).unwrap();
            assert_eq!((read.goal, read.output.to_str().unwrap(), read.has_cxx), expected, "{line}");
        }
    }
}
