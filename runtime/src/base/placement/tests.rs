use std::collections::BTreeMap;
use std::ops::Range;

use super::allowance::Quota;
use super::binder::Binder;
use super::plan::HostPlan;
use super::{Allowance, Core, Plan, Topology};
use crate::base::config::{Config, Pin};

/// 2 packages, 8 NUMA domains, 32 caches and 256 cores. Core `n` has CPUs `n` and `n + 256`.
fn server() -> Topology {
    let core = |n| Core { cpus: vec![n, n + 256], cache: n / 8, numa: n / 32, package: n / 128 };
    Topology { cores: (0..256).map(core).collect(), synthetic: true, shortfall: None }
}

fn node(mask: Range<usize>, images: impl Into<Option<usize>>) -> Allowance {
    Allowance { mask: mask.collect(), images: images.into(), ..Allowance::default() }
}

fn bound_by_mpirun(core: usize, launcher: Range<usize>, images: impl Into<Option<usize>>) -> Allowance {
    let binder = Binder { mask: both_threads(launcher), binds_domains: false, is_certain: true };
    Allowance { mask: both_threads(core..core + 1), binder: Some(binder), ..node(0..0, images) }
}

/// A node of a job of more than two.
fn bound_to_domain(
    cores: Range<usize>,
    launcher: Range<usize>,
    images: impl Into<Option<usize>>,
) -> Allowance {
    let binder = Binder { mask: both_threads(launcher), binds_domains: true, is_certain: true };
    Allowance { mask: both_threads(cores), binder: Some(binder), ..node(0..0, images) }
}

fn both_threads(cores: Range<usize>) -> Vec<usize> {
    cores.clone().chain(cores.map(|core| core + 256)).collect()
}

fn with_quota(cpus: usize, cgroup: &str, node: Allowance) -> Allowance {
    Allowance { quota: Some(Quota { cpus, cgroup: cgroup.to_owned() }), ..node }
}

fn listing(cpus: &[usize], node: Allowance) -> Allowance {
    Allowance { listed: Some(cpus.to_vec()), ..node }
}

fn plans<const N: usize>(config: Config, host: [Allowance; N]) -> [Plan; N] {
    let topology = server();
    let plans = HostPlan::new(&topology, &config, &host).unwrap();
    std::array::from_fn(|node| plans.plan_of(node))
}

fn compact<const N: usize>(host: [Allowance; N]) -> [Plan; N] {
    plans(Config::default(), host)
}

fn cpus(plan: &Plan) -> Vec<usize> {
    plan.images.iter().flat_map(|place| place.cpus.clone()).collect()
}

#[test]
fn the_default_is_one_image_on_each_physical_core() {
    let [plan] = compact([node(0..512, None)]);
    assert_eq!(cpus(&plan), Vec::from_iter(0..256));
    assert_eq!((plan.images[200].cache, plan.images[200].numa, plan.images[200].package), (25, 6, 1));
    assert!(!plan.crowded && plan.notes.is_empty());
}

#[test]
fn compact_fills_a_cache_and_spread_visits_every_domain() {
    let [plan] = compact([node(0..512, 8)]);
    assert!(plan.images.iter().all(|place| place.cache == 0));
    let [plan] = plans(Config::default().pin(Pin::Spread), [node(0..512, 8)]);
    assert!(plan.images.iter().map(|place| place.numa).eq(0..8));
}

#[test]
fn hyperthreads_come_after_cores_and_stay_beside_their_siblings() {
    let [plan] = compact([node(0..512, 258)]);
    assert_eq!(cpus(&plan)[..6], [0, 256, 1, 257, 2, 3]);
    assert!(!plan.crowded);
}

#[test]
fn any_number_of_images_fills_the_cores_evenly_and_in_order() {
    for pin in [Pin::Compact, Pin::Spread] {
        for images in [257, 300, 511, 512, 513, 768, 1000, 4096] {
            let [plan] = plans(Config::default().pin(pin.clone()), [node(0..512, images)]);
            let cores: Vec<usize> = cpus(&plan).iter().map(|cpu| cpu % 256).collect();
            let mut load = BTreeMap::<usize, usize>::new();
            cores.iter().for_each(|&core| *load.entry(core).or_default() += 1);
            assert!(cores.is_sorted() && load.len() == 256, "{images} images");
            assert!(load.values().all(|load| (images / 256..=images.div_ceil(256)).contains(load)));
            assert_eq!(plan.crowded, images > 512);
        }
    }
}

#[test]
fn an_image_gets_several_cores() {
    let wide = |cores| Config::default().cores_per_image(cores);
    let [plan] = plans(wide(4), [node(0..512, None)]);
    assert_eq!((plan.images.len(), &plan.images[1].cpus[..]), (64, &[4, 5, 6, 7][..]));
    let [plan] = plans(wide(2).pin(Pin::Spread), [node(0..512, 2)]);
    assert_eq!(cpus(&plan), [0, 1, 128, 129]);
    let [plan] = plans(wide(2), [node(0..4, 4)]);
    assert_eq!((cpus(&plan), plan.crowded), (vec![0, 1, 0, 1, 2, 3, 2, 3], true));
    let [plan] = plans(wide(8), [node(0..2, None)]);
    assert_eq!((cpus(&plan), plan.crowded), (vec![0, 1], true));
}

#[test]
fn images_stay_inside_the_mask() {
    let [plan] = compact([node(300..302, 4)]);
    assert_eq!((cpus(&plan), plan.crowded), (vec![300, 300, 301, 301], true));
    let [plan] = plans(Config::default().pin(Pin::None), [node(4..7, 2)]);
    assert_eq!((cpus(&plan), plan.crowded), (vec![4, 5, 6, 4, 5, 6], false));
}

#[test]
fn unbound_nodes_divide_their_host() {
    let [first, second] = compact([node(0..512, 2), node(0..512, 2)]);
    assert_eq!((cpus(&first), cpus(&second)), (vec![0, 1], vec![128, 129]));
    let [first, second, third] = compact([node(0..8, None), node(0..8, 4), node(0..8, None)]);
    assert_eq!((cpus(&first), cpus(&second), cpus(&third)), (vec![0, 1], vec![2, 3, 4, 5], vec![6, 7]));
    let [first, second] = compact([node(0..2, 2), node(0..2, 2)]);
    assert_eq!((cpus(&first), cpus(&second), first.crowded), (vec![0, 0], vec![1, 1], true));
    assert!(compact([node(0..1, None), node(0..1, None)]).iter().all(|plan| plan.crowded));
}

#[test]
fn a_wide_mask_leaves_room_for_a_narrow_one() {
    let [wide, narrow] = compact([node(0..4, None), node(0..2, None)]);
    assert_eq!((cpus(&wide), cpus(&narrow), wide.crowded), (vec![2, 3], vec![0, 1], false));
    let [wide, narrow, apart] = compact([node(0..4, 4), node(0..2, 1), node(4..6, 2)]);
    assert_eq!((wide.crowded, narrow.crowded, apart.crowded), (true, true, false));
}

#[test]
fn a_quota_limits_the_default_and_crowds_more() {
    let [plan] = compact([with_quota(3, "a", node(0..512, None))]);
    assert_eq!((plan.images.len(), plan.crowded), (3, false));
    let [plan] = compact([with_quota(3, "a", node(0..512, 4))]);
    assert!(plan.crowded);
    let shared = compact(["a", "a"].map(|cgroup| with_quota(4, cgroup, node(0..512, None))));
    assert_eq!(shared.map(|plan| plan.images.len()), [2, 2]);
    let separate = compact(["a", "b"].map(|cgroup| with_quota(4, cgroup, node(0..512, None))));
    assert_eq!(separate.map(|plan| plan.images.len()), [4, 4]);
}

#[test]
fn nodes_that_outgrow_mpiruns_binding_share_its_cores_and_one_says_so() {
    let [first, second] = compact([bound_by_mpirun(0, 0..8, 3), bound_by_mpirun(1, 0..8, 1)]);
    assert_eq!((cpus(&first), cpus(&second)), (vec![0, 1, 2], vec![6]));
    assert_eq!((first.notes.len(), second.notes.len()), (1, 0));
}

#[test]
fn a_binding_that_suffices_or_that_somebody_chose_is_kept() {
    let [plan] = compact([bound_by_mpirun(0, 0..8, None)]);
    assert_eq!((cpus(&plan), plan.notes.len()), (vec![0], 0));
    let [plan] = compact([bound_by_mpirun(5, 0..8, 2)]);
    assert_eq!((cpus(&plan), plan.notes.len()), (vec![5, 261], 0));
    let [plan] = compact([Allowance { mask: vec![0, 1], ..bound_by_mpirun(0, 0..8, 4) }]);
    assert_eq!(cpus(&plan), [0, 0, 1, 1]);
}

#[test]
fn a_node_bound_outside_its_launchers_mask_moves_back_in() {
    let [plan] = compact([bound_by_mpirun(0, 4..6, 1)]);
    assert_eq!(cpus(&plan), [4]);
    let [plan] = compact([bound_to_domain(0..32, 4..6, None)]);
    assert_eq!(cpus(&plan), [4, 5]);
}

#[test]
fn nodes_bound_to_a_domain_or_a_package_use_the_whole_host_and_one_says_so() {
    for cores in [0..32, 0..128] {
        for (images, expected) in [(None, 256), (Some(200), 200)] {
            let [plan] = compact([bound_to_domain(cores.clone(), 0..256, images)]);
            assert_eq!((cpus(&plan), plan.notes.len()), (Vec::from_iter(0..expected), 1));
        }
    }
    let two = compact([0..32, 32..64].map(|cores| bound_to_domain(cores, 0..256, None)));
    assert_eq!(
        two.map(|plan| (cpus(&plan)[0], plan.images.len(), plan.notes.len())),
        [(0, 128, 1), (128, 128, 0)]
    );
    let three = compact([0..128, 128..256, 0..128].map(|cores| bound_to_domain(cores, 0..256, 85)));
    assert!(three.iter().all(|plan| !plan.crowded && cpus(plan).iter().all(|&cpu| cpu < 256)));
}

#[test]
fn a_domain_that_suffices_or_that_somebody_chose_is_kept() {
    fn assert_kept<const N: usize>(host: [Allowance; N]) {
        for (plan, node) in compact(host.clone()).iter().zip(host) {
            assert!(
                plan.notes.is_empty() && cpus(plan).iter().all(|cpu| node.mask.contains(cpu)),
                "{node:?}"
            );
        }
    }
    assert_kept([bound_to_domain(0..32, 0..256, 32)]);
    assert_kept([0..128, 128..256].map(|cores| bound_to_domain(cores, 0..256, None)));
    assert_kept([0, 1, 2].map(|_| bound_to_domain(0..2, 0..2, None)));
    // Not the first, not a whole one, not one in turn, and not in so small a job.
    assert_kept([bound_to_domain(32..64, 0..256, None)]);
    assert_kept([bound_to_domain(0..16, 0..256, None)]);
    assert_kept([0..128, 0..128].map(|cores| bound_to_domain(cores, 0..256, None)));
    assert_kept([Allowance { mask: both_threads(0..32), ..bound_by_mpirun(0, 0..256, 64) }]);
}

#[test]
fn a_domain_that_somebody_may_have_chosen_is_kept_but_not_silently() {
    let mut node = bound_to_domain(0..128, 0..256, None);
    node.binder.as_mut().unwrap().is_certain = false;
    let [plan] = compact([node]);
    assert_eq!(cpus(&plan), Vec::from_iter(0..128));
    assert!(matches!(&plan.notes[..], [note] if note.contains("--bind-to none")));
}

#[test]
fn a_list_is_used_in_its_own_order() {
    let [plan] = compact([listing(&[300, 1, 0], node(0..512, None))]);
    assert_eq!((cpus(&plan), plan.images[0].numa), (vec![300, 1, 0], 1));
    let [plan] = compact([listing(&[1, 1], node(0..512, None))]);
    assert!(plan.crowded);
    let both = compact([0, 1].map(|_| listing(&[7, 5, 3, 1], node(0..512, None))));
    assert_eq!(both.each_ref().map(cpus), [[7, 5], [3, 1]]);
}

#[test]
fn a_listed_cpu_outside_the_mask_is_refused() {
    let (topology, config, host) = (server(), Config::default(), [listing(&[0, 9], node(0..4, None))]);
    let refusal = HostPlan::new(&topology, &config, &host).err().unwrap();
    assert_eq!(refusal.to_string(), "--pin 0,9: CPU 9 is not among those that this node may use (0-3)");
}

#[test]
fn without_a_topology_or_a_mask_images_still_run() {
    let topology = Topology { cores: Vec::new(), synthetic: false, shortfall: Some("no cores") };
    let (config, host) = (Config::default(), [node(2..4, None), node(0..0, 2)]);
    let plans = HostPlan::new(&topology, &config, &host).unwrap();
    let (flat, unpinned) = (plans.plan_of(0), plans.plan_of(1));
    assert_eq!((cpus(&flat), flat.notes), (vec![2, 3], vec!["no cores".to_owned()]));
    assert_eq!((unpinned.images.len(), unpinned.notes.len()), (2, 1));
    let mask = super::affinity::mask_of(None).unwrap();
    unpinned.pin_worker(1, 0).and(unpinned.unpin()).unwrap();
    assert_eq!(super::affinity::mask_of(None).unwrap(), mask);
}
