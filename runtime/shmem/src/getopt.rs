//! `getopt` and its long forms as GNU's behave, with a state for each PE. The C library has no reentrant one.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::{null, null_mut};

const UNKNOWN: c_int = b'?' as c_int;

/// A `struct option`.
#[derive(Clone, Copy)]
#[repr(C)]
struct LongOption {
    name: *const c_char,
    /// 0 for no argument, 1 if it is required, and 2 if it is optional.
    has_argument: c_int,
    flag: *mut c_int,
    value: c_int,
}

/// One call's arguments, and the program's variables. `getopt.c` declares the same.
#[repr(C)]
pub(crate) struct Scan {
    argc: c_int,
    argv: *mut *const c_char,
    shorts: *const c_char,
    longs: *const LongOption,
    long_index: *mut c_int,
    is_long_only: bool,
    is_posix: bool,
    optind: c_int,
    opterr: c_int,
    optopt: c_int,
    optarg: *const c_char,
}

/// What happens at a word that is not an option.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    Permute,
    Stop,
    Return,
}

/// What is kept from call to call.
#[derive(Default)]
pub(crate) struct Scanner {
    order: Option<Order>,
    /// The letters that are left in the current word, up to its terminator.
    letters: &'static [u8],
    /// The operands that have been stepped over, and that go behind the options.
    skipped: std::ops::Range<usize>,
    culprit: c_int,
}

struct Step<'a> {
    scanner: &'a mut Scanner,
    scan: &'a mut Scan,
    words: &'a mut [*const c_char],
    next: usize,
    shorts: &'static [u8],
    longs: Option<&'a [LongOption]>,
    complaint: Option<String>,
}

/// Arguments, and the names of options, outlive their scan.
fn bytes(text: *const c_char) -> &'static [u8] {
    // SAFETY: only the strings that the program passed to `getopt` come here.
    if text.is_null() { b"" } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

fn show(text: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(text)
}

impl Step<'_> {
    fn word(&self) -> Option<&'static [u8]> {
        self.words.get(self.next).map(|&word| bytes(word))
    }

    fn is_at_operand(&self) -> bool {
        self.word().is_some_and(|word| !matches!(word, [b'-', _, ..]))
    }

    fn take_word(&mut self) -> Option<&'static [u8]> {
        self.word().inspect(|_| self.next += 1)
    }

    /// Moves the skipped operands behind the options that have been read since.
    fn gather_operands(&mut self) {
        let skipped = self.scanner.skipped.clone();
        let (start, end) = (skipped.start.min(self.next), skipped.end.min(self.next));
        if start < end {
            self.words[start..self.next].rotate_left(end - start);
        }
        self.scanner.skipped = self.next - (end - start)..self.next;
    }

    fn complain(&mut self, culprit: c_int, complaint: String) -> c_int {
        (self.scanner.culprit, self.complaint) = (culprit, Some(complaint));
        UNKNOWN
    }

    fn miss_argument(&mut self, culprit: c_int, complaint: String) -> c_int {
        let unknown = self.complain(culprit, complaint);
        if self.shorts.starts_with(b":") { b':'.into() } else { unknown }
    }

    fn run(&mut self, order: Order) -> c_int {
        if !self.scanner.letters.is_empty() {
            return self.short();
        }
        if order == Order::Permute {
            self.gather_operands();
            while self.is_at_operand() {
                self.next += 1;
            }
            self.scanner.skipped.end = self.next;
        }
        if self.word() == Some(b"--") {
            self.next += 1;
            self.gather_operands();
            (self.scanner.skipped.end, self.next) = (self.words.len(), self.words.len());
        }
        let Some(word) = self.word() else {
            if !self.scanner.skipped.is_empty() {
                self.next = self.scanner.skipped.start;
            }
            return -1;
        };
        if self.is_at_operand() {
            if order == Order::Stop {
                return -1;
            }
            (self.scan.optarg, self.next) = (word.as_ptr().cast(), self.next + 1);
            return 1;
        }
        let is_short = self.shorts.contains(&word[1]);
        let long = match word.strip_prefix(b"--") {
            _ if self.longs.is_none() => None,
            Some(name) => Some(("--", name)),
            None => (self.scan.is_long_only && (word.len() > 2 || !is_short)).then_some(("-", &word[1..])),
        };
        if let Some((prefix, text)) = long
            && (prefix == "--" || !is_short || !self.matches(text, true).is_empty())
        {
            self.next += 1;
            return self.long(prefix, text, self.scan.is_long_only);
        }
        self.scanner.letters = &word[1..];
        self.short()
    }

    fn short(&mut self) -> c_int {
        let (&letter, rest) = self.scanner.letters.split_first().expect("a letter is left");
        self.scanner.letters = rest;
        self.next += usize::from(rest.is_empty());
        let (code, shown) = (c_int::from(letter as c_char), char::from(letter));
        let Some(at) = self.shorts.iter().position(|&known| known == letter && !b":;".contains(&letter))
        else {
            return self.complain(code, format!("invalid option -- '{shown}'"));
        };
        let marks = &self.shorts[at + 1..];
        let names_long = letter == b'W' && marks.starts_with(b";") && self.longs.is_some();
        if !names_long && !marks.starts_with(b":") {
            return code;
        }
        self.scanner.letters = &[];
        let argument = if !rest.is_empty() {
            self.next += 1;
            Some(rest)
        } else if marks.starts_with(b"::") {
            return code;
        } else {
            self.take_word()
        };
        match argument {
            None => self.miss_argument(code, format!("option requires an argument -- '{shown}'")),
            Some(text) if names_long => self.long("-W ", text, false),
            Some(argument) => {
                self.scan.optarg = argument.as_ptr().cast();
                code
            }
        }
    }

    /// The indices of the options that `text` may name. Unless it `is_strict`, synonyms count as one.
    fn matches(&self, text: &[u8], is_strict: bool) -> Vec<usize> {
        let (longs, name) =
            (self.longs.unwrap_or_default(), text.split(|&byte| byte == b'=').next().unwrap_or(text));
        if let Some(exact) = longs.iter().position(|option| bytes(option.name) == name) {
            return vec![exact];
        }
        let found =
            Vec::from_iter((0..longs.len()).filter(|&index| bytes(longs[index].name).starts_with(name)));
        let meaning = |index: usize| (longs[index].has_argument, longs[index].flag, longs[index].value);
        found
            .iter()
            .copied()
            .filter(|&index| index == found[0] || is_strict || meaning(index) != meaning(found[0]))
            .collect()
    }

    fn long(&mut self, prefix: &str, text: &'static [u8], is_strict: bool) -> c_int {
        let longs = self.longs.unwrap_or_default();
        let quoted = |index: usize| format!("'{prefix}{}'", show(bytes(longs[index].name)));
        let index = match self.matches(text, is_strict)[..] {
            [] => return self.complain(0, format!("unrecognized option '{prefix}{}'", show(text))),
            [index] => index,
            ref several => {
                let names = Vec::from_iter(several.iter().map(|&index| quoted(index))).join(" ");
                return self.complain(
                    0,
                    format!("option '{prefix}{}' is ambiguous; possibilities: {names}", show(text)),
                );
            }
        };
        let LongOption { has_argument, flag, value, .. } = longs[index];
        let argument = match text.iter().position(|&byte| byte == b'=') {
            Some(_) if has_argument == 0 => {
                return self.complain(value, format!("option {} doesn't allow an argument", quoted(index)));
            }
            Some(at) => Some(&text[at + 1..]),
            None if has_argument != 1 => None,
            None if self.word().is_none() => {
                return self.miss_argument(value, format!("option {} requires an argument", quoted(index)));
            }
            None => self.take_word(),
        };
        self.scan.optarg = argument.map_or(null(), |argument| argument.as_ptr().cast());
        for (place, content) in [(self.scan.long_index, index as c_int), (flag, value)] {
            if !place.is_null() {
                // SAFETY: the program answers for it.
                unsafe { place.write(content) };
            }
        }
        if flag.is_null() { value } else { 0 }
    }
}

impl Scanner {
    /// # Safety
    /// The scan holds what a program has passed to `getopt`.
    pub unsafe fn next_option(&mut self, scan: &mut Scan, complain: impl FnOnce(String)) -> c_int {
        if scan.argc < 1 {
            return -1;
        }
        // SAFETY: the program passes `argc` words, and a list of options that ends with one without a name.
        let (words, longs) = unsafe {
            let count =
                || (0..usize::MAX).take_while(|&index| !(*scan.longs.add(index)).name.is_null()).count();
            let longs = (!scan.longs.is_null()).then(|| std::slice::from_raw_parts(scan.longs, count()));
            (std::slice::from_raw_parts_mut(scan.argv, scan.argc as usize), longs)
        };
        let (order, shorts) = match bytes(scan.shorts) {
            [b'-', rest @ ..] => (Order::Return, rest),
            [b'+', rest @ ..] => (Order::Stop, rest),
            all if scan.is_posix || std::env::var_os("POSIXLY_CORRECT").is_some() => (Order::Stop, all),
            all => (Order::Permute, all),
        };
        let next = (scan.optind.max(1) as usize).min(words.len());
        if scan.optind == 0 || self.order.is_none() {
            *self = Self { order: Some(order), letters: &[], skipped: next..next, culprit: self.culprit };
        }
        scan.optarg = null_mut();
        let order = self.order.unwrap_or(order);
        let mut step = Step { scanner: self, scan, words, next, shorts, longs, complaint: None };
        let code = step.run(order);
        (step.scan.optind, step.scan.optopt) = (step.next as c_int, step.scanner.culprit);
        if let Some(complaint) = step.complaint.filter(|_| step.scan.opterr != 0 && !shorts.starts_with(b":"))
        {
            complain(format!("{}: {complaint}\n", show(bytes(step.words[0]))));
        }
        code
    }
}
