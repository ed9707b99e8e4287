//! Puts the headers and the library that this command carries where a compiler can read them.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use parweave_shmem::kit::{FILES, VERSION};

/// The kit's directory. It is the same on every call, because build systems remember where headers are.
pub fn unpack() -> anyhow::Result<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    if let Some(kit) = cache.and_then(|cache| unpack_in(&cache.join("parweave")).ok()) {
        return Ok(kit);
    }
    let spare = std::env::temp_dir().join(format!("parweave-{}", rustix::process::geteuid().as_raw()));
    unpack_in(&spare).with_context(|| {
        format!(
            "cannot write the OpenSHMEM headers to {}; set XDG_CACHE_HOME to a directory of yours",
            spare.display()
        )
    })
}

fn unpack_in(cache: &Path) -> io::Result<PathBuf> {
    let make = |directory: &Path| DirBuilder::new().recursive(true).mode(0o700).create(directory);
    make(cache)?;
    // What lies here is linked into programs.
    if fs::symlink_metadata(cache)?.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other("it belongs to another user"));
    }
    let kit = cache.join(VERSION);
    for (name, contents) in FILES {
        let path = kit.join(name);
        if fs::metadata(&path).is_ok_and(|file| file.len() == contents.len() as u64) {
            continue;
        }
        let directory = path.parent().expect("it is in the kit");
        make(directory)?;
        // The compilers of a parallel build see either no file or all of it.
        let mut draft = tempfile::NamedTempFile::new_in(directory)?;
        io::Write::write_all(&mut draft, contents)?;
        draft.persist(path)?;
    }
    Ok(kit)
}
