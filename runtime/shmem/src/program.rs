//! The file of a program: finishing it after the linker, and reading it before it runs.

use crate::sharing::Imports;
use crate::{Error, kit};
use memmap2::Mmap;
use object::elf::{
    DT_FINI_ARRAYSZ, DT_INIT_ARRAYSZ, DT_NEEDED, PF_W, PT_GNU_RELRO, PT_LOAD, STB_GNU_UNIQUE, STB_WEAK,
};
use object::read::elf::{Dyn, ElfFile64, ProgramHeader};
use object::{NativeEndian, Object, ObjectSection, ObjectSymbol};
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

type Elf<'a> = ElfFile64<'a, NativeEndian>;
const ENDIAN: NativeEndian = NativeEndian {};

/// Sections that `start.c` reserves.
const VERSION_SECTION: &str = ".parweave.version";
const HOST_SECTION: &str = ".parweave.host";
const INTERPRETER_SECTION: &str = ".interp";

/// A program that `parweave cc` has linked.
pub struct Program {
    pub(crate) path: PathBuf,
    bytes: Mmap,
    reason_for_processes: Option<String>,
    pub(crate) may_start_threads: bool,
    uses_shmem: bool,
}

fn map(file: &File) -> std::io::Result<Mmap> {
    // SAFETY: as for any executable, the file does not change while it is in use.
    unsafe { Mmap::map(file) }
}

fn section<'a>(elf: &Elf<'a>, name: &str) -> Result<&'a [u8], Error> {
    Ok(elf.section_by_name(name).ok_or(Error::Foreign)?.data()?)
}

fn up_to_terminator(text: &[u8]) -> &[u8] {
    text.split(|&byte| byte == 0).next().unwrap_or(text)
}

fn dynamic_entries<'a>(elf: &Elf<'a>) -> Result<&'a [object::elf::Dyn64<NativeEndian>], Error> {
    Ok(elf.elf_section_table().dynamic(ENDIAN, elf.data())?.ok_or(Error::Foreign)?.0)
}

impl Program {
    /// Reads the file at `path`.
    ///
    /// # Errors
    /// If it cannot be read, or this version of `parweave cc` did not link it.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let bytes = map(&File::open(path)?)?;
        let elf = Elf::parse(&bytes)?;
        if up_to_terminator(section(&elf, VERSION_SECTION)?) != kit::VERSION.as_bytes() {
            return Err(Error::Stale);
        }
        let strings = elf.elf_dynamic_symbol_table().strings();
        let needed = dynamic_entries(&elf)?.iter().filter(|entry| entry.tag32(ENDIAN) == Some(DT_NEEDED));
        let symbols = |are_imported| {
            let chosen = elf.dynamic_symbols().filter(move |symbol| symbol.is_undefined() == are_imported);
            chosen.filter_map(|symbol| symbol.name().ok())
        };
        let defines = |name| symbols(false).any(|symbol| symbol == name);
        let imports = Imports {
            libraries: needed
                .filter_map(|entry| str::from_utf8(entry.string(ENDIAN, strings).ok()?).ok())
                .collect(),
            symbols: symbols(true).collect(),
            uses_clock: defines("clock"),
        };
        Ok(Self {
            path: std::path::absolute(path)?,
            reason_for_processes: imports.reason_for_processes(),
            may_start_threads: imports.may_start_threads(),
            uses_shmem: defines("pshmem_init"),
            bytes,
        })
    }

    /// Why its PEs cannot be threads of one process, as a phrase like "uses chdir, and …".
    pub fn reason_for_processes(&self) -> Option<&str> {
        self.reason_for_processes.as_deref()
    }

    /// Whether it calls OpenSHMEM at all. The test programs of a build system do not.
    pub fn uses_shmem(&self) -> bool {
        self.uses_shmem
    }

    pub(crate) fn elf(&self) -> Elf<'_> {
        Elf::parse(&*self.bytes).expect("it has been parsed before")
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = &object::elf::ProgramHeader64<NativeEndian>> {
        self.elf().elf_program_headers().iter().filter(move |segment| segment.p_type(ENDIAN) == kind)
    }

    /// As much of the file as the loader reads.
    pub(crate) fn loaded_bytes(&self) -> &[u8] {
        let ends = self.segments(PT_LOAD).map(|segment| segment.p_offset(ENDIAN) + segment.p_filesz(ENDIAN));
        &self.bytes[..self.bytes.len().min(ends.max().unwrap_or(0) as usize)]
    }

    /// The offsets of its variables in a loaded copy. All before them is constant.
    pub(crate) fn variables(&self) -> Range<usize> {
        let end_of =
            |kind| self.segments(kind).map(|segment| segment.p_vaddr(ENDIAN) + segment.p_memsz(ENDIAN)).max();
        let writable = self.segments(PT_LOAD).find(|segment| segment.p_flags(ENDIAN) & PF_W != 0);
        let start = end_of(PT_GNU_RELRO).or(writable.map(|segment| segment.p_vaddr(ENDIAN)));
        start.unwrap_or(0) as usize / 8 * 8..end_of(PT_LOAD).unwrap_or(0) as usize
    }

    /// The offsets of a section in a loaded copy.
    pub(crate) fn offsets_of(&self, name: &str) -> Range<usize> {
        let elf = self.elf();
        elf.section_by_name(name)
            .map_or(0..0, |section| section.address() as usize..(section.address() + section.size()) as usize)
    }
}

/// Makes what the linker wrote to `path` a program that starts the executable `host` to run it.
///
/// # Errors
/// If a file cannot be read or written, or the kit was not linked in.
pub fn finish_link(path: &Path, host: &Path) -> Result<(), Error> {
    let file = File::options().read(true).write(true).open(path)?;
    let (bytes, host_bytes) = (map(&file)?, map(&File::open(host)?)?);
    let elf = Elf::parse(&bytes)?;
    let offset = |field: *const u8| (field.addr() - bytes.as_ptr().addr()) as u64;
    let mut patches = Vec::new();

    let interpreter = up_to_terminator(section(&Elf::parse(&host_bytes)?, INTERPRETER_SECTION)?);
    for (name, text) in [
        (INTERPRETER_SECTION, interpreter),
        (HOST_SECTION, host.as_os_str().as_bytes()),
        (VERSION_SECTION, kit::VERSION.as_bytes()),
    ] {
        let room = section(&elf, name)?;
        if text.len() >= room.len() {
            return Err(Error::LongPath(std::ffi::OsStr::from_bytes(text).into()));
        }
        patches.push((offset(room.as_ptr()), text.to_vec()));
    }
    // Each PE runs its constructors and destructors itself, outside the loader's lock.
    for entry in dynamic_entries(&elf)? {
        if matches!(entry.tag32(ENDIAN), Some(DT_INIT_ARRAYSZ | DT_FINI_ARRAYSZ)) {
            patches.push((offset((&raw const entry.d_val).cast()), vec![0; size_of::<u64>()]));
        }
    }
    // The loader would give all copies the same static members of C++ templates and inline functions.
    for symbol in elf.elf_dynamic_symbol_table().iter().filter(|symbol| symbol.st_bind() == STB_GNU_UNIQUE) {
        patches.push((offset(&symbol.st_info), vec![STB_WEAK << 4 | symbol.st_type()]));
    }
    drop(bytes);
    Ok(patches.into_iter().try_for_each(|(offset, patch)| file.write_all_at(&patch, offset))?)
}
