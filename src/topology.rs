//! `parweave topology`: this host's cores, with a layout's images on them.

use std::io::{self, Write};

use anyhow::ensure;
use parweave::{Core, Topology};
use termtree::Tree;

use crate::layout::Layout;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    /// A tree of packages, NUMA domains, last-level caches and cores
    #[default]
    #[value(alias = "tree")]
    Table,
    /// An array with one object for each image
    Json,
}

#[derive(serde::Serialize)]
struct Placed {
    image: usize,
    node: usize,
    cpus: Vec<usize>,
    numa: usize,
}

type Level = (&'static str, fn(&Core) -> usize);

const LEVELS: [Level; 3] =
    [("package", |core| core.package), ("NUMA domain", |core| core.numa), ("cache", |core| core.cache)];

pub fn print(layout: &Layout, format: Format) -> anyhow::Result<()> {
    ensure!(layout.hosts.is_empty(), "topology shows only the host that it runs on, so it takes no --hosts");
    let nodes = parweave::preview_placement(&layout.config, layout.asked_nodes()?.unwrap_or(1))?;
    let places =
        nodes.into_iter().enumerate().flat_map(|(node, places)| places.into_iter().map(move |p| (node, p)));
    let images: Vec<Placed> = places
        .enumerate()
        .map(|(image, (node, place))| Placed { image, node, cpus: place.cpus, numa: place.numa })
        .collect();

    let topology = Topology::of_host();
    if let Some(shortfall) = topology.shortfall {
        eprintln!("parweave: {shortfall}");
    }
    let text = match format {
        Format::Table => tree(topology, &images).to_string(),
        Format::Json => serde_json::to_string(&images)? + "\n",
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

fn tree(topology: &Topology, images: &[Placed]) -> Tree<String> {
    let host = if topology.synthetic { "synthetic host" } else { "host" };
    let title =
        format!("{host}: {}, {}", counted(topology.cores.len(), "core"), counted(images.len(), "image"));
    Tree::new(title).with_leaves(branches(&topology.cores, &LEVELS, images))
}

fn branches(cores: &[Core], levels: &[Level], images: &[Placed]) -> Vec<Tree<String>> {
    let Some(((name, index), below)) = levels.split_first() else {
        return cores.iter().map(|core| Tree::new(core_line(core, images))).collect();
    };
    let branch = |cores: &[Core]| {
        Tree::new(format!("{name} {}", index(&cores[0]))).with_leaves(branches(cores, below, images))
    };
    cores.chunk_by(|a, b| index(a) == index(b)).map(branch).collect()
}

/// For example `core, CPUs 0,8: images 0-1 of node 0, image 2 of node 1`.
fn core_line(core: &Core, images: &[Placed]) -> String {
    let here: Vec<&Placed> =
        images.iter().filter(|image| image.cpus.iter().any(|cpu| core.cpus.contains(cpu))).collect();
    let of_node = |images: &[&Placed]| {
        let ranks: Vec<usize> = images.iter().map(|placed| placed.image).collect();
        format!("{} of node {}", listed("image", &ranks), images[0].node)
    };
    let guests: Vec<String> = here.chunk_by(|a, b| a.node == b.node).map(of_node).collect();
    let separator = if guests.is_empty() { "" } else { ": " };
    format!("core, {}{separator}{}", listed("CPU", &core.cpus), guests.join(", "))
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", plural(count))
}

fn listed(noun: &str, numbers: &[usize]) -> String {
    // A CPU list is the notation wanted for any numbers here.
    format!("{noun}{} {}", plural(numbers.len()), parweave::Pin::Cpus(numbers.to_vec()))
}

fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}
