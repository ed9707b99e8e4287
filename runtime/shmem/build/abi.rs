//! The C side of `src/declarations.rs`.

/// A name, and the Rust type of each parameter and of the result.
type Service = (&'static str, &'static [&'static str], &'static str);

macro_rules! constants {
    ($($name:ident = $value:literal,)*) => {
        pub const CONSTANTS: &[(&str, i32)] = &[$((stringify!($name), $value)),*];
    };
}

macro_rules! enums {
    ($($name:ident { $($variant:ident),* })*) => {
        const ENUMS: &[(&str, &[&str])] = &[$((stringify!($name), &[$(stringify!($variant)),*])),*];
    };
}

macro_rules! services {
    ($($when:ident fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        const SERVICES: &[Service] = &[$((stringify!($name), &[$(stringify!($type)),*], stringify!($($result)?))),*];
    };
}

include!("../src/declarations.rs");

fn c_type(rust: &str) -> &str {
    match rust {
        "" => "void",
        "bool" => "_Bool",
        "c_int" => "int",
        "c_long" => "long",
        "u32" => "uint32_t",
        "u64" => "uint64_t",
        "usize" => "size_t",
        "isize" => "ptrdiff_t",
        "TeamId" => "shmem_team_t",
        "ContextId" => "shmem_ctx_t",
        _ if rust.starts_with("*mut") => "void *",
        _ if rust.starts_with("*const") => "const void *",
        same => same,
    }
}

pub fn services_header() -> String {
    let mut text = "typedef void (*Combiner)(void *, const void *);\n".to_owned();
    for (name, variants) in ENUMS {
        let variants = Vec::from_iter(variants.iter().map(|variant| format!("{name}_{variant}")));
        text += &format!("typedef enum {{ {} }} {name};\n", variants.join(", "));
    }
    text += "struct services {\n";
    for (name, parameters, result) in SERVICES {
        let parameters =
            String::from_iter(parameters.iter().map(|parameter| format!(", {}", c_type(parameter))));
        text += &format!("    {} (*{name})(void *, uint64_t{parameters});\n", c_type(result));
    }
    text + "};\n"
}
