//! Runs a program on the images of this node.

use crate::heap::Heap;
use crate::loader::{Copy, Start};
use crate::pe::Pe;
use crate::program::Program;
use crate::services::{SERVICES, STATUS, end_process};
use crate::settings::Settings;
use crate::symmetric::{Memory, Region};
use crate::{Error, names, output};
use object::Object;
use parweave::{Config, Image, foreign};
use rustix::process::{Resource, getrlimit};
use std::ffi::{CString, OsString, c_char, c_int};
use std::hash::BuildHasher;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::Relaxed;

/// The stack of a PE whose process would have no limit.
const UNLIMITED_STACK: u64 = 1 << 30;
/// For the frames below `main`, and for thread-local variables, which a main thread keeps elsewhere.
const STACK_MARGIN: u64 = 256 << 10;

unsafe extern "C" {
    static stdin: *mut libc::FILE;
    static stdout: *mut libc::FILE;
    static stderr: *mut libc::FILE;
    static mut program_invocation_name: *mut c_char;
    static mut program_invocation_short_name: *mut c_char;
}

/// Runs `program` once on every image, with `arguments` as its `argv`, and returns the job's exit status.
///
/// Collective over the nodes. It takes over the process, which should exit next. The first PE says the `note`.
///
/// # Errors
/// If a setting is bad, or the job cannot start. One that breaks later prints why, and exits.
pub fn run(
    program: Program,
    arguments: &[OsString],
    config: Config,
    note: Option<&str>,
) -> Result<u8, Error> {
    let (program, settings) = (&*Box::leak(Box::new(program)), Settings::from_env()?);
    names::install(program);
    foreign::Delegate::set_reader(output::read_from_node);
    become_program(arguments);
    // Every other thread inherits this mask, so that signals go to the PE.
    let mask = program.reason_for_processes().is_some().then(block_signals);
    with_main_stack(config).run(|image| {
        if let Some(mask) = &mask {
            // SAFETY: a valid set.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, mask, std::ptr::null_mut()) };
        }
        if let Some(note) = note.filter(|_| image.rank() == 0) {
            eprintln!("parweave: {note}");
        }
        foreign::set_caller(names::START);
        if let Err(problem) = run_pe(image, program, arguments, &settings) {
            let message =
                format!("PE {} of {} cannot start: {problem}", image.rank(), program.path.display());
            end_process(1, Some(message), || ());
        }
    })?;
    output::release_all();
    Ok(STATUS.load(Relaxed) as u8)
}

/// Lives as long as the process.
fn c_string(text: &[u8]) -> *mut c_char {
    CString::new(text).expect("an argument has no terminator in it").into_raw()
}

/// Undoes what sets this process apart from one that the program would have started as.
fn become_program(arguments: &[OsString]) {
    let name = arguments.first().map_or(&[][..], |name| name.as_bytes());
    // SAFETY: no other thread runs yet, and the strings last.
    unsafe {
        program_invocation_name = c_string(name);
        program_invocation_short_name = c_string(name.rsplit(|&byte| byte == b'/').next().unwrap_or(name));
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
    }
}

/// Blocks the signals that are sent to a process rather than caused by a thread. Returns the mask before.
fn block_signals() -> libc::sigset_t {
    // SAFETY: the sets are plain data, and are filled before they are read.
    unsafe {
        let (mut blocked, mut before) = std::mem::zeroed();
        libc::sigfillset(&mut blocked);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT] {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        before
    }
}

/// Unless a stack size has been chosen, a PE gets what `ulimit -s` gives a main thread.
fn with_main_stack(config: Config) -> Config {
    let stack =
        |config: &Config| config.variables().into_iter().find(|(name, _)| *name == "PARWEAVE_STACK_SIZE");
    if stack(&config) != stack(&Config::default()) {
        return config;
    }
    let limit = getrlimit(Resource::Stack).current.unwrap_or(UNLIMITED_STACK);
    config.stack_size((limit.min(32 * UNLIMITED_STACK) + STACK_MARGIN) as usize)
}

/// Offsets mean the same on every PE only if all have the same file. Collective.
fn check_same_program(image: &Image, program: &Program) -> Result<(), String> {
    let own =
        rustc_hash::FxBuildHasher.hash_one((program.elf().build_id().ok().flatten(), program.variables()));
    let mut first = own.to_ne_bytes();
    image.world().broadcast_in_place(&mut first, 0);
    if first == own.to_ne_bytes() { Ok(()) } else { Err("its file differs from that of PE 0".to_owned()) }
}

fn run_pe(
    image: &Image,
    program: &Program,
    arguments: &[OsString],
    settings: &Settings,
) -> Result<(), String> {
    check_same_program(image, program)?;
    let copy = Copy::load(program, image.node_team().rank())?;
    let (heap, variables) = (Heap::reserve(image, settings.heap_size)?, program.variables());
    let ranges = [heap.bytes(), copy.addresses(variables.clone()), copy.addresses(0..variables.start)];
    if settings.debugs {
        eprintln!("parweave: PE {}: heap {:?}, variables {:?}", image.rank(), ranges[0], ranges[1]);
    }
    // SAFETY: neither the heap nor the copy is ever unmapped, and no call writes to constants.
    let [blocks, variables, constants] = ranges.map(|bytes| unsafe { Region::expose(image, bytes) });
    blocks.len.store(0, Relaxed);
    let pe = &*Box::leak(Box::new(Pe::new(image, Memory { heap: blocks, variables, constants }, heap)));
    if program.may_start_threads {
        pe.allow_threads();
    }
    if image.rank() == 0 {
        pe.print(libc::STDOUT_FILENO, settings.greeting.as_bytes());
    }

    let argv = arguments.iter().map(|argument| c_string(argument.as_bytes())).chain([std::ptr::null_mut()]);
    let functions = |section| {
        let addresses = copy.addresses(program.offsets_of(section));
        [addresses.start, addresses.end]
    };
    let start = Start {
        pe,
        services: &SERVICES,
        argc: arguments.len() as c_int,
        argv: Vec::from_iter(argv).leak().as_mut_ptr(),
        constructors: functions(".init_array"),
        destructors: functions(".fini_array"),
        // SAFETY: the C library set them before `main`.
        streams: unsafe { [stdin, stdout, stderr] },
        rank: pe.my_pe(),
        size: pe.n_pes(),
        is_alone: image.size() == 1
            || (image.node_team().size() == 1 && program.reason_for_processes().is_some()),
    };
    // SAFETY: the copy holds this build's kit, and has not been started.
    unsafe { (copy.start)(&start) };
    Ok(())
}
