//! Expands a row of the table into functions.

use crate::table::Family;
use crate::types::Element;

#[derive(Clone)]
pub struct Function {
    pub result: String,
    pub name: String,
    pub parameters: String,
    body: String,
    pub element: Element,
    pub takes_context: bool,
    /// The name of the form that chooses this function by type.
    pub generic: Option<String>,
}

/// The words between the first braces.
fn choices(text: &str) -> Option<(&str, Vec<&str>, &str)> {
    let (before, rest) = text.split_once('{')?;
    let (words, after) = rest.split_once('}')?;
    Some((before, words.split(',').collect(), after))
}

/// The text with the `nth` word of every pair of braces.
fn choose(text: &str, nth: usize) -> String {
    choices(text).map_or(text.to_owned(), |(before, words, after)| {
        format!("{before}{}{}", words[nth], choose(after, nth))
    })
}

pub fn expand(family: &Family) -> Vec<Function> {
    let mut functions = Vec::new();
    for (declaration, body) in family.functions {
        for (nth, word) in
            choices(declaration).map_or(vec![""], |(_, words, _)| words).into_iter().enumerate()
        {
            let (initial, rest) = word.split_at(word.len().min(1));
            let (declaration, body) =
                (choose(declaration, nth), choose(body, nth).replace("OP", &(initial.to_uppercase() + rest)));
            for element in family.elements.iter().flat_map(|names| names.split(' ')).map(Element::named) {
                for &takes_context in if family.has_contexts { &[false, true][..] } else { &[false] } {
                    functions.push(Function::new(
                        family,
                        &declaration,
                        &body,
                        element.clone(),
                        takes_context,
                    ));
                }
            }
        }
    }
    functions
}

impl Function {
    fn new(family: &Family, declaration: &str, body: &str, element: Element, takes_context: bool) -> Self {
        let fill = |text: &str| text.replace("TYPE", element.c).replace("SIZE", &element.size);
        let (head, parameters) = declaration.trim_end_matches(')').split_once('(').expect("a declaration");
        let (result, stem) = head.split_at(head.rfind([' ', '*']).expect("a result") + 1);
        let (before, after) = match element.basic {
            Some(_) => (format!("{}_", element.name), ""),
            None => (String::new(), element.name),
        };
        let (infix, context) = if takes_context { ("ctx_", "shmem_ctx_t ctx, ") } else { ("", "") };
        let prefixed = || format!("shmem_{infix}{}", stem.replace('<', &before).replace('>', after));
        Self {
            result: fill(result),
            name: stem.strip_prefix('=').map_or_else(prefixed, str::to_owned),
            parameters: context.to_owned()
                + &fill(parameters).replace("SET", "int PE_start, int logPE_stride, int PE_size"),
            body: fill(body),
            generic: (family.is_generic && element.basic.is_some())
                .then(|| format!("shmem_{}", stem.replace(['<', '>'], ""))),
            element,
            takes_context,
        }
    }

    /// `prefix` goes before the name.
    pub fn declaration(&self, prefix: &str) -> String {
        format!("{}{prefix}{}({})", self.result, self.name, self.parameters)
    }

    /// The function under its profiling name, with a weak alias that a profiler may replace.
    pub fn definition(&self, index: usize) -> String {
        let context = if self.takes_context { "ctx" } else { "SHMEM_CTX_DEFAULT" };
        let Self { name, body, .. } = self;
        format!("{} {{ ENTER({index}, {context}); {body} }}\nALIAS({name})\n", self.declaration("p"))
    }
}
