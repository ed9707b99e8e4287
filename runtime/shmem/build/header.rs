//! Writes `shmem.h` and `pshmem.h`.

use crate::abi::CONSTANTS;
use crate::functions::Function;
use std::collections::{BTreeMap, BTreeSet};

/// `prefix` goes before each name.
fn declarations(functions: &[Function], prefix: &str) -> String {
    let all = functions.iter().map(|function| {
        let attribute =
            if function.name == "shmem_global_exit" { " __attribute__((__noreturn__))" } else { "" };
        format!("{}{attribute};\n", without_names(&function.declaration(prefix)))
    });
    format!(
        "#ifdef __cplusplus\nextern \"C\" {{\n#endif\n{}#ifdef __cplusplus\n}}\n#endif\n",
        String::from_iter(all)
    )
}

/// Puts the parameters' names in comments, where a program's macros cannot reach them.
fn without_names(declaration: &str) -> String {
    let (head, parameters) = declaration.trim_end_matches(')').split_once('(').expect("a declaration");
    let parameters = parameters.split(", ").map(|parameter| match parameter.rfind([' ', '*']) {
        Some(at) => format!("{} /* {} */", parameter[..=at].trim_end(), &parameter[at + 1..]),
        None => parameter.to_owned(),
    });
    format!("{head}({})", Vec::from_iter(parameters).join(", "))
}

/// The functions behind each generic name, without those whose type is another's under a new name.
fn generic_forms(functions: &[Function]) -> BTreeMap<&str, Vec<&Function>> {
    let (mut forms, mut seen) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
    for function in functions {
        if let Some(name) = &function.generic
            && seen.insert((name, function.element.basic, function.takes_context))
        {
            forms.entry(&**name).or_default().push(function);
        }
    }
    forms
}

/// A C11 macro that chooses by the first pointer among its arguments.
fn selection(name: &str, functions: &[&Function]) -> String {
    let cases = |takes_context: bool| {
        let chosen = functions.iter().filter(|function| function.takes_context == takes_context);
        Vec::from_iter(
            chosen
                .map(|function| format!(" \\\n    PARWEAVE_CASE({}, {})", function.element.c, function.name)),
        )
        .join(",")
    };
    let choice = if functions[0].parameters.starts_with("shmem_team_t") {
        format!("_Generic(PARWEAVE_SECOND(__VA_ARGS__, 0),{})", cases(false))
    } else if cases(true).is_empty() {
        format!("_Generic(PARWEAVE_FIRST(__VA_ARGS__, 0),{})", cases(false))
    } else {
        // The inner choice must be valid even where it is not taken.
        let inner = format!(
            "_Generic(PARWEAVE_SECOND(__VA_ARGS__, 0),{}, default: parweave_no_form_for_this_type)",
            cases(true)
        );
        format!("_Generic(PARWEAVE_FIRST(__VA_ARGS__, 0), shmem_ctx_t: {inner},{})", cases(false))
    };
    format!("#define {name}(...) {choice}(__VA_ARGS__)\n")
}

/// A C++ overload, unless a C function has its name and parameters.
fn overload(name: &str, function: &Function, all: &[Function]) -> Option<String> {
    let Function { result, parameters, .. } = function;
    if function.element.name == "long" && all.iter().any(|other| other.name == name) {
        return None;
    }
    let (typed, arguments): (Vec<_>, Vec<_>) = parameters
        .split(", ")
        .map(|parameter| {
            let (kind, name) =
                parameter.split_at(parameter.rfind([' ', '*']).expect("a named parameter") + 1);
            (format!("{kind}_{}", name.to_lowercase()), format!("_{}", name.to_lowercase()))
        })
        .unzip();
    Some(format!(
        "inline {result}{name}({}) {{ return {}({}); }}\n",
        typed.join(", "),
        function.name,
        arguments.join(", ")
    ))
}

pub fn shmem(functions: &[Function]) -> String {
    let forms = generic_forms(functions);
    let constants = CONSTANTS.iter().map(|(name, value)| format!("#define {name} {value}\n"));
    let selections = forms.iter().map(|(name, functions)| selection(name, functions));
    let overloads = forms
        .iter()
        .flat_map(|(name, chosen)| chosen.iter().filter_map(|function| overload(name, function, functions)));
    let template = include_str!("../c/shmem.h.in")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@CONSTANTS@", &String::from_iter(constants));
    let defined = template.lines().filter_map(|line| line.strip_prefix("#define ")?.split(' ').next());
    let has_old_name = |name: &&str| {
        ["_SYNC_", "_WRKDATA_", "_CMP_", "_VERSION", "_NAME_LEN", "_VENDOR_"]
            .iter()
            .any(|part| name.contains(part))
    };
    let old_names =
        String::from_iter(defined.filter(has_old_name).map(|name| format!("#define _{name} {name}\n")));
    template
        .replace("@OLD_CONSTANTS@", &old_names)
        .replace("@DECLARATIONS@", &declarations(functions, ""))
        .replace("@SELECTIONS@", &String::from_iter(selections))
        .replace("@OVERLOADS@", &String::from_iter(overloads))
}

pub fn pshmem(functions: &[Function]) -> String {
    let preamble = "/* OpenSHMEM's profiling interface: every function under a second name. */\n";
    format!(
        "{preamble}#ifndef PARWEAVE_PSHMEM_H\n#define PARWEAVE_PSHMEM_H\n#include \"shmem.h\"\n{}#endif\n",
        declarations(functions, "p")
    )
}
