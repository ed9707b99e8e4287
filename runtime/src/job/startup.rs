//! What nodes tell one another before their images start. If one cannot start, all learn why.

use crate::base::config::{Config, misspelt_variables};
use crate::base::error::{Error, ErrorKind, say};
use crate::base::observe::check_trace_file;
use crate::base::placement::{Allowance, Plan, plan};
use crate::transport::network::Fabric;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::sync::Once;

/// What a node knows once all have agreed.
pub(super) struct Agreement {
    pub plan: Plan,
    pub images_per_node: Vec<usize>,
    pub nodes_of_host: Vec<usize>,
}

/// Collective over the nodes.
pub(super) fn agree(config: &Config, fabric: Option<&Fabric>) -> Result<Agreement, Error> {
    let (node, nodes) = fabric.map_or((0, 1), |fabric| (fabric.node(), fabric.nodes()));
    // MPI tells only who can share memory, which may be fewer than share the cores.
    let read = |name| std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).unwrap_or_default();
    let host = read("hostname") + &read("random/boot_id");

    // Alone and first, because the other messages may not mean the same to another build.
    let build: String =
        buildid::build_id().unwrap_or_default().iter().map(|byte| format!("{byte:02x}")).collect();
    let build = format!("{build} (parweave {})", env!("CARGO_PKG_VERSION"));
    check_same("the program's build", gather(fabric, Ok(build))?.iter())?;

    let introduction = config.validate().and_then(|()| {
        if node == 0 {
            check_trace_file(config)?;
        }
        Ok(Introduction {
            host: host.clone(),
            settings: config.shared_settings(),
            misspelt: misspelt_variables(),
            allowance: Allowance::read(config, node, nodes)?,
        })
    });
    let all = gather(fabric, introduction)?;
    static MISSPELT: Once = Once::new();
    if node == 0 {
        let notes = BTreeSet::from_iter(all.iter().flat_map(|other| &other.misspelt));
        MISSPELT.call_once(|| notes.into_iter().for_each(|note| say(note)));
    }
    for (index, (flag, _)) in all[0].settings.iter().enumerate() {
        check_same(flag, all.iter().map(|other| &other.settings[index].1))?;
    }

    let nodes_of_host = Vec::from_iter((0..nodes).filter(|&other| all[other].host == host));
    let place_in_host = nodes_of_host.partition_point(|&other| other < node);
    let allowances =
        Vec::from_iter(all.into_iter().filter(|other| other.host == host).map(|other| other.allowance));
    let plan = plan(config, &allowances, place_in_host);
    let images_per_node = gather(fabric, plan.as_ref().map(|plan| plan.images.len()).map_err(Error::clone))?;
    Ok(Agreement { plan: plan?, images_per_node, nodes_of_host })
}

#[derive(Serialize, Deserialize)]
struct Introduction {
    host: String,
    settings: Vec<(String, String)>,
    misspelt: Vec<String>,
    allowance: Allowance,
}

/// Every node's value, or the first node's error.
fn gather<T: Serialize + DeserializeOwned>(
    fabric: Option<&Fabric>,
    mine: Result<T, Error>,
) -> Result<Vec<T>, Error> {
    let Some(fabric) = fabric else { return Ok(vec![mine?]) };
    let all = fabric.gather(&serde_json::to_vec(&mine).expect("plain data"));
    let read = |(node, json): (usize, Vec<u8>)| {
        let unreadable =
            |error| Err(Error::new(ErrorKind::Startup, format!("its greeting is unreadable: {error}")));
        let value: Result<T, Error> = serde_json::from_slice(&json).unwrap_or_else(unreadable);
        value.map_err(|error| Error::new(error.kind(), format!("node {node} cannot start: {error}")))
    };
    all.into_iter().enumerate().map(read).collect()
}

fn check_same<'a>(what: &str, mut values: impl Iterator<Item = &'a String>) -> Result<(), Error> {
    let first = values.next().expect("a job has a node");
    let Some((node, other)) = (1..).zip(values).find(|(_, other)| *other != first) else { return Ok(()) };
    Err(Error::new(
        ErrorKind::Startup,
        format!("nodes differ in {what}\n  node 0: {first}\n  node {node}: {other}"),
    ))
}
