//! Turns the token of a call into its C name and line, for the runtime's messages.

use crate::locked;
use crate::program::Program;
use addr2line::{Context, gimli};
use object::{Object, ObjectSection};
use rustc_hash::FxHashMap;
use std::sync::{Mutex, OnceLock};

/// Every function that makes a token, one on a line. The first stands for the start of a PE.
const FUNCTIONS: &str = include_str!(concat!(env!("OUT_DIR"), "/functions.txt"));
/// A token is an index into those, above this many bits of the return address's offset in the program.
const OFFSET_BITS: u32 = 40;

/// The token of what the host does before the program runs.
pub(crate) const START: u64 = 1;

type Lines = Context<gimli::EndianSlice<'static, gimli::NativeEndian>>;

struct Namer {
    program: &'static Program,
    /// Read when first needed.
    lines: OnceLock<Option<Lines>>,
    /// The runtime asks whenever a thread goes to sleep.
    known: FxHashMap<u64, String>,
}

static NAMER: OnceLock<Mutex<Namer>> = OnceLock::new();

pub(crate) fn install(program: &'static Program) {
    NAMER.get_or_init(|| Mutex::new(Namer { program, lines: OnceLock::new(), known: FxHashMap::default() }));
    parweave::foreign::set_namer(|token| {
        let Namer { program, lines, known } = &mut *locked(NAMER.get().expect("it has been set"));
        let name = || name(token, lines.get_or_init(|| read_lines(program)).as_ref());
        known.entry(token).or_insert_with(name).clone()
    });
}

fn read_lines(program: &'static Program) -> Option<Lines> {
    let elf = program.elf();
    let section = |id: gimli::SectionId| {
        let data = elf.section_by_name(id.name()).and_then(|section| section.data().ok());
        Ok::<_, ()>(gimli::EndianSlice::new(data.unwrap_or_default(), gimli::NativeEndian::default()))
    };
    Context::from_dwarf(gimli::Dwarf::load(section).ok()?).ok()
}

fn name(token: u64, lines: Option<&Lines>) -> String {
    let function = FUNCTIONS.lines().nth((token >> OFFSET_BITS) as usize).unwrap_or("an unknown call");
    // A return address may belong to the line after the call.
    let call = (token % (1 << OFFSET_BITS)).saturating_sub(1);
    let location = lines.and_then(|lines| lines.find_location(call).ok()?);
    match location.and_then(|location| location.file.zip(location.line)).filter(|_| token != START) {
        Some((file, line)) => format!("{function} ({}:{line})", file.rsplit('/').next().unwrap_or(file)),
        None => function.to_owned(),
    }
}
