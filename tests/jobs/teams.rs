use crate::harness::{fails, memory_kib, succeeds};
use crate::model::{Model, random_team};
use fastrand::Rng;
use parweave::{Image, Sum, Team};

const HERE: &str = "at tests/jobs/teams.rs:";

fn world_ranks(image: &Image, team: &Team) -> Vec<usize> {
    let mut members = vec![0; team.size()];
    team.gather_all(&[image.rank()], &mut members);
    let translated = (0..team.size()).map(|rank| team.translate(rank, image.world()).unwrap());
    assert_eq!(Vec::from_iter(translated), members);
    members
}

fn random_teams_agree_with_the_model(image: &Image) {
    let mut rng = Rng::with_seed(image.size() as u64);
    for round in 0..14 {
        let Some((outer, seed)) = random_team(image.world(), rng.u64(..)) else { continue };
        let budget = [2 << 10, 2 << 10, 300 << 10, 300 << 10, 6 << 20][round % 5];
        let inner = random_team(&outer, seed);
        let mut models = vec![Model::new(image, &outer, seed, budget)];
        models.extend(inner.as_ref().map(|(team, seed)| Model::new(image, team, *seed, budget)));
        for _ in 0..if budget > 1 << 20 { 3 } else { 8 } {
            models.iter_mut().for_each(Model::step);
        }
    }
}

#[test]
fn random_teams_in_one_node_agree_with_the_model() {
    succeeds(&["1x1", "1x2", "1x7", "1x40"], |image| random_teams_agree_with_the_model(image));
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs MPI")]
fn random_teams_across_nodes_agree_with_the_model() {
    succeeds(&["2x4", "3x1,12,2", "6x2", "2x2 flat"], |image| random_teams_agree_with_the_model(image));
}

#[test]
fn each_way_of_making_a_team_gives_the_right_members() {
    succeeds(&["1x6", "3x3,1,2"], |image| {
        let (world, rank) = (image.world(), image.rank());
        let members = |team: &Team| world_ranks(image, team);
        let reversed = world.split(rank % 2, usize::MAX - rank / 4);
        assert_eq!(members(&reversed), [[4, 0, 2], [5, 1, 3]][rank % 2]);
        assert_eq!(world.translate(2, &reversed), [Some(2), None][rank % 2]);
        assert_eq!(world.filter(rank > 3).map(|team| members(&team)), (rank > 3).then(|| vec![4, 5]));
        assert_eq!(
            world.strided(5, -2, 3).map(|team| members(&team)),
            (rank % 2 == 1).then(|| vec![5, 3, 1])
        );
        assert!(world.strided(2, 1, 0).is_none());
        if rank == 3 {
            assert_eq!(members(&world.strided(3, 0, 1).unwrap()), [3]);
        }
        assert_eq!(members(&world.split_by_node()), members(image.node_team()));
        let firsts = if image.nodes() == 1 { vec![5] } else { vec![5, 3, 2] };
        let leaders = world.split(0, 5 - rank).one_per_node();
        assert_eq!(leaders.map(|team| members(&team)), firsts.contains(&rank).then_some(firsts));

        let grid = world.grid(2, None);
        assert_eq!((grid.shape(), grid.position()), ((2, 3), (rank / 3, rank % 3)));
        assert_eq!(members(grid.row()), [[0, 1, 2], [3, 4, 5]][rank / 3]);
        assert_eq!(members(grid.column()), [rank % 3, rank % 3 + 3]);
        assert_eq!(grid.neighbour(1, -1), [None, Some(3), Some(4), None, None, None][rank]);
        assert_eq!(grid.wrapping_neighbour(-3, 1), [4, 5, 3, 1, 2, 0][rank]);
    });
}

#[test]
fn numa_teams_follow_the_topology() {
    succeeds(&["1x6 HWLOC_SYNTHETIC=numa:2+core:4+pu:1"], |image| {
        let numa = image.place().numa;
        let members = world_ranks(image, &image.world().split_by_numa());
        let all = image.world().collect(&[numa]);
        assert_eq!(members, Vec::from_iter((0..6).filter(|&rank| all[rank] == numa)));
        assert!(!cfg!(feature = "hwloc") || members.len() < 6);
    });
}

#[test]
fn barriers_messages_and_arrays_work_on_a_team_in_any_order() {
    succeeds(&["1x4", "2x2"], |image| {
        let team = image.world().split(0, [0, 2, 3, 1][image.rank()]);
        let (next, before) = ((team.rank() + 1) % 4, (team.rank() + 3) % 4);
        let name = parweave::BarrierId::Named;
        assert!(team.notify(name(team.rank() as u32 / 3)).wait(name(0)).is_err());
        image.world().send(&[9usize], image.rank(), 0);
        let mut got = [0];
        let status = team.send_receive(&[team.rank()], next, &mut got, None, 0).unwrap();
        assert_eq!((got, status.source), ([before], before));
        let mut array = team.allocate::<usize>(1).unwrap();
        array.put(&[team.rank()], next, 0);
        array.local(|piece| assert_eq!(piece, [before]));
    });
}

#[test]
fn overlapping_teams_have_calls_outstanding_at_once() {
    succeeds(&["1x6", "2x3"], |image| {
        let grid = image.world().grid(3, 2);
        let (mine, mut sums) = (vec![image.rank(); 50_000], [(); 3].map(|()| vec![0; 50_000]));
        image.scope(|scope| {
            let mut calls =
                Vec::from_iter([grid.row(), grid.column(), image.world()].into_iter().zip(&mut sums));
            calls.rotate_left(image.rank() % 3);
            for (team, sum) in calls {
                team.start(scope).reduce_all(&mine, sum, Sum);
            }
        });
        let (row, column) = grid.position();
        assert_eq!(sums.map(|sum| sum[49_999]), [4 * row + 1, 6 + 3 * column, 15]);
    });
}

#[test]
fn teams_that_are_dropped_leak_nothing() {
    succeeds(&["1x2", "2x2,1"], |image| {
        let (world, mut before) = (image.world(), 0);
        let rounds = if image.nodes() == 1 { 100_000 } else { 12_000 };
        for round in 0..rounds {
            match round % 2 {
                0 => world.split(0, image.rank() % 2).scan_in_place(&mut [1], Sum),
                _ => drop(world.strided(0, 1, image.size())),
            }
            if round == 1000 {
                before = memory_kib("VmRSS");
            }
        }
        // Less than 100 bytes a team, where one takes over 20,000.
        assert!(memory_kib("VmRSS") < before + rounds / 12, "{before} KiB, then {}", memory_kib("VmRSS"));
    });
}

#[test]
fn a_team_may_be_leaked_or_dropped_at_any_time() {
    succeeds(&["1x3", "3x1"], |image| {
        let (first, second) = (image.world().split(0, 0), image.world().split(0, 0));
        let mut total = [1];
        image.scope(|scope| {
            first.start(scope).reduce_all_in_place(&mut total, Sum);
            if image.rank() == 0 { std::mem::forget(first) } else { drop(first) }
        });
        assert_eq!(total, [3]);
        if image.rank() == 1 {
            _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(move || panic!("{}", second.size())));
        }
        image.world().barrier();
    });
}

#[test]
fn faults_on_a_team_are_named() {
    let layouts = &["1x4", "2x2"];
    fails(
        layouts,
        &["dropped a team", "image 3: drop of the team made", "image 1: barrier", HERE],
        |image| {
            let team = image.world().split(image.rank() % 2, 0);
            if image.rank() != 3 {
                team.barrier();
            }
        },
    );
    fails(layouts, &["disagree", "images 0-2: scan(1 x i32, Sum)", "image 3: reduce_all"], |image| {
        let team = image.world().split(0, image.rank() % 2);
        if image.rank() == 3 {
            team.reduce_all_in_place(&mut [0], Sum)
        } else {
            team.scan_in_place(&mut [0], Sum)
        }
    });
    fails(layouts, &["disagree on a team", "stride 1, size 3", "stride 1, size 4", HERE], |image| {
        image.world().strided(0, 1, if image.rank() == 1 { 3 } else { 4 });
    });
    fails(&["1x2"], &["deadlock", "image 1: strided, waiting for rank 0", "image 0: barrier"], |image| {
        if image.rank() == 1 {
            image.world().strided(0, 1, 2);
        }
        image.world().barrier();
    });
    fails(&["1x4"], &["not distinct ranks of a team of 4", HERE], |image| {
        drop(image.world().strided(1, -1, 3))
    });
    fails(&["1x4"], &["a team of 4 does not fill 3 rows of 1", HERE], |image| {
        drop(image.world().grid(3, None))
    });
    fails(&["1x4"], &["2 columns, and some for 4"], |image| {
        drop(image.world().grid(1 + image.rank() % 2, None))
    });
}
