//! Finds the libraries as their bindings do, and links them by path.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use object::elf::DT_SONAME;
use object::read::elf::{Dyn, ElfFile64};
use object::{Endianness, Object};

pub fn record() {
    // If a library is missing, its bindings say so.
    let mut directories = Vec::<PathBuf>::new();
    #[cfg(feature = "mpi")]
    if let Ok(mpi) = build_probe_mpi::probe() {
        directories.extend(mpi.lib_paths);
        link("mpi", &mpi.libs, &directories, &["MPI_Initialized", "MPI_Get_library_version"]);
    }
    // A process has one hwloc. If there is one beside MPI, then MPI may not work with another.
    #[cfg(feature = "hwloc")]
    {
        let hwloc = pkg_config::Config::new().cargo_metadata(false).env_metadata(false).probe("hwloc");
        directories.retain(|directory| !is_searched(directory));
        directories.extend(hwloc.into_iter().flat_map(|hwloc| hwloc.link_paths));
        link("hwloc", &["hwloc".to_owned()], &directories, &["hwloc_topology_init"]);
    }
}

/// Of the libraries with these `names`, links the one that has the `functions`. A program must call
/// one of those, or the linker drops the stub.
fn link(stem: &str, names: &[String], directories: &[PathBuf], functions: &[&str]) {
    let files = names.iter().filter_map(|name| {
        directories.iter().map(|directory| directory.join(format!("lib{name}.so"))).find(|file| file.exists())
    });
    let path = files.into_iter().find_map(|file| path_to_load(&file, functions[0]));
    if let Some(path) = path.filter(|path| !path.parent().is_some_and(is_searched))
        && let Err(error) = link_by_path(stem, &path, functions)
    {
        panic!("cannot link {} by its path: {error}. Set PARWEAVE_ANY_MPI=1 to do without", path.display());
    }
}

/// The library under its soname, which outlasts an update. `None` unless it defines `function`.
fn path_to_load(file: &Path, function: &str) -> Option<PathBuf> {
    let bytes = fs::read(file).ok()?;
    let elf = ElfFile64::<Endianness>::parse(&*bytes).ok()?;
    elf.exports().ok()?.iter().find(|export| export.name() == function.as_bytes())?;
    let (endian, sections) = (elf.endian(), elf.elf_section_table());
    let (entries, strings) = sections.dynamic(endian, &*bytes).ok()??;
    let soname = entries.iter().find(|entry| entry.tag32(endian) == Some(DT_SONAME))?;
    let soname = soname.string(endian, sections.strings(endian, &*bytes, strings).ok()?).ok()?;
    let soname = str::from_utf8(soname).ok()?;
    // Debian keeps only the linker's name in MPI's own directory.
    let places = [std::path::absolute(file).ok()?, file.canonicalize().ok()?];
    places.map(|file| file.with_file_name(soname)).into_iter().find(|path| path.exists())
}

/// Whether the loader looks here by itself. A program then stays free to run on other systems.
fn is_searched(directory: &Path) -> bool {
    let multiarch = format!("lib/{}-linux-gnu", env::var("CARGO_CFG_TARGET_ARCH").expect("cargo sets it"));
    let below = directory.strip_prefix("/usr").or_else(|_| directory.strip_prefix("/"));
    below.is_ok_and(|below| ["lib", "lib64", &multiarch].iter().any(|name| below == Path::new(name)))
}

fn link_by_path(stem: &str, library: &Path, functions: &[&str]) -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let source = out.join(format!("{stem}.c"));
    fs::write(&source, String::from_iter(functions.iter().map(|name| format!("void {name}(void) {{}}\n"))))?;
    let mut compiler = cc::Build::new().try_get_compiler()?.to_command();
    compiler
        .args(["-shared", "-nostdlib", "-fvisibility=default", "-Xlinker", "-soname", "-Xlinker"])
        .arg(library);
    if !compiler
        .arg(source)
        .arg("-o")
        .arg(out.join(format!("libparweave_{stem}_path.so")))
        .status()?
        .success()
    {
        return Err("the C compiler failed".into());
    }
    // Then the library itself, since another crate's `-L/usr/lib` may precede MPI's directory. Through a
    // script, because from a symbolic link GNU ld would not find the libraries beside it.
    fs::write(
        out.join(format!("libparweave_{stem}_itself.so")),
        format!("INPUT(\"{}\")\n", library.display()),
    )?;
    println!("cargo::rustc-link-search=native={}", out.display());
    println!("cargo::rustc-link-lib=dylib=parweave_{stem}_path");
    println!("cargo::rustc-link-lib=dylib=parweave_{stem}_itself");
    Ok(())
}
