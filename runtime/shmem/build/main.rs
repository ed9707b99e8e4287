//! Builds the kit: the headers and the C functions from their table, and the archive that programs link.

mod abi;
mod functions;
mod header;
mod table;
mod types;

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=c");
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    let families = Vec::from_iter(table::FAMILIES.iter().map(functions::expand));
    let all = families.concat();

    // `internal.h` counts on the first two.
    let names =
        ["the start of the program", "exit"].into_iter().chain(all.iter().map(|function| &*function.name));
    let mut generated = vec![
        ("functions.txt".to_owned(), Vec::from_iter(names).join("\n")),
        ("shmem.h".to_owned(), header::shmem(&all)),
        ("pshmem.h".to_owned(), header::pshmem(&all)),
        ("services.h".to_owned(), abi::services_header()),
    ];
    // A file for each family, so that a program takes only those that it uses.
    let mut indices = 2..;
    for (number, family) in families.iter().enumerate() {
        let definitions = family.iter().zip(&mut indices).map(|(function, index)| function.definition(index));
        generated.push((
            format!("family{number}.c"),
            format!("#include \"entry.h\"\n{}", String::from_iter(definitions)),
        ));
    }
    let mut files = Vec::new();
    for (name, text) in generated {
        fs::write(out.join(&name), text)?;
        files.push(out.join(name));
    }
    let mut written =
        fs::read_dir("c")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    written.sort();
    files.extend(written);

    let mut version = DefaultHasher::new();
    std::env::var_os("TARGET").hash(&mut version);
    for file in &files {
        fs::read(file)?.hash(&mut version);
    }
    println!("cargo::rustc-env=PARWEAVE_KIT_VERSION={}-{:016x}", env!("CARGO_PKG_VERSION"), version.finish());

    cc::Build::new()
        .files(files.iter().filter(|file| file.extension().is_some_and(|extension| extension == "c")))
        .includes([out, "c".into()])
        .std("gnu11")
        .define("_GNU_SOURCE", None)
        // The same in every profile: this code goes into users' programs, not into ours.
        .opt_level(1)
        .debug(false)
        .force_frame_pointer(false)
        .pic(true)
        .flags(["-U_FORTIFY_SOURCE", "-fno-lto", "-fno-stack-protector", "-foptimize-sibling-calls"])
        .flag("-Wno-unused-parameter")
        .cargo_metadata(false)
        .compile("parweave-shmem");
    Ok(())
}
