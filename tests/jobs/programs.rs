//! Seeded random programs that mix every feature, each step checked against what one thread would compute.
//!
//! `SOAK_SECONDS` makes each test go on that long, with fresh seeds and layouts. A failure names its
//! layout with its seed, and `SOAK_LAYOUT` runs that one again.

use crate::harness::{can_run, outcomes, succeeds};
use crate::model::{Model, random_team};
use fastrand::Rng;
use parweave::{BarrierId, Handlers, Image, Request, Sum, Team};
use std::time::{Duration, Instant};

const STEPS: usize = 120;

/// One image's run of a program.
struct Program<'a> {
    image: &'a Image,
    /// Draws the same on every image.
    shared: Rng,
    own: Rng,
    /// The teams that this image is in, each with a seed that only its members share. The first is the world.
    teams: [Option<(Team, u64)>; 4],
}

impl<'a> Program<'a> {
    fn new(image: &'a Image) -> Self {
        let seed: u64 = std::env::var("SEED").unwrap().parse().unwrap();
        let (shared, own) = (Rng::with_seed(seed), Rng::with_seed(seed).fork());
        let own = Rng::with_seed(own.get_seed() ^ (image.rank() as u64) << 32);
        Self { image, shared, own, teams: [Some((image.world().clone(), seed)), None, None, None] }
    }

    /// Some are long enough for the others to fall asleep.
    fn dawdle(&mut self) {
        match self.own.usize(..8 * self.image.size()) {
            0 => std::thread::sleep(Duration::from_micros(self.own.u64(..4000))),
            1..8 => std::thread::yield_now(),
            _ => {}
        }
    }

    fn step(&mut self) {
        let (kind, slot, other, salt) = (
            self.shared.u8(..12),
            self.shared.usize(..4),
            self.shared.usize(1..4),
            self.shared.u64(..1 << 60),
        );
        self.dawdle();
        let chosen = self.teams[slot].clone().map(|(team, seed)| (team, seed ^ salt));
        match (kind, chosen) {
            (0, _) => self.relay(salt),
            (1, _) => self.overlap(),
            (2 | 3, parent) => {
                self.teams[other] = parent.and_then(|(parent, seed)| random_team(&parent, seed))
            }
            (_, None) => {}
            (4, Some((team, seed))) => self.access(&team, seed),
            (5, Some((team, seed))) => self.pass_baton(&team, seed),
            (6 | 7, Some((team, seed))) => self.write_letters(&team, seed),
            (8, Some((team, seed))) => {
                let phase = team.notify(if self.own.bool() {
                    BarrierId::Named(seed as u32)
                } else {
                    BarrierId::Anonymous
                });
                self.dawdle();
                phase.wait(BarrierId::Named(seed as u32)).unwrap();
            }
            (_, Some((team, seed))) => Model::new(self.image, &team, seed >> 4, 1 << (10 + salt % 10)).step(),
        }
    }

    /// Another step, while a call on a fresh team is outstanding.
    fn overlap(&mut self) {
        let (image, len) = (self.image, 1 << self.shared.u8(..16));
        let (team, mut sums) = (image.world().split(0, image.rank() % 3), vec![1usize; len]);
        image.scope(|scope| {
            team.start(scope).reduce_all_in_place(&mut sums, Sum);
            self.step();
        });
        assert!(sums.iter().all(|&sum| sum == image.size()));
    }

    /// Each sender's messages arrive in order, whichever receives are wild.
    fn write_letters(&mut self, team: &Team, seed: u64) {
        let (mut rng, size, me, tag) = (Rng::with_seed(seed), team.size(), team.rank(), seed as u32);
        let draw = |serial| (rng.usize(..size), rng.usize(..size), serial, (1 << rng.u8(..17)) - 1);
        let letters = Vec::from_iter((0..3 * size as u32).map(draw));
        let text = |&(.., serial, len): &(usize, usize, u32, u32)| Vec::from_iter(serial..serial + len);
        let outgoing = Vec::from_iter(
            letters.iter().filter(|letter| letter.0 == me).map(|letter| (letter.1, text(letter))),
        );
        let mut expected = Vec::from_iter(letters.iter().filter(|letter| letter.1 == me));
        self.image.scope(|scope| {
            let sends =
                Vec::from_iter(outgoing.iter().map(|(to, text)| team.start(scope).send(text, *to, tag)));
            while !expected.is_empty() {
                self.dawdle();
                let from = self.own.bool().then(|| expected[self.own.usize(..expected.len())].0);
                let (status, got) = team.receive_vec::<u32>(from, tag).unwrap();
                let first = expected.iter().position(|letter| letter.0 == status.source).unwrap();
                assert!(from.is_none_or(|from| from == status.source) && got == text(expected.remove(first)));
            }
            _ = Request::wait_all(sends);
        });
    }

    /// Rounds of puts, in which each element has one writer, and of atomic adds.
    fn access(&mut self, team: &Team, seed: u64) {
        let (mut rng, size, me) = (Rng::with_seed(seed), team.size(), team.rank());
        let len = 1 << rng.u8(..14);
        let (mut array, mut model) = (team.allocate::<u64>(len).unwrap(), vec![vec![0u64; len]; size]);
        for _ in 0..3 {
            for (owner, piece) in model.iter_mut().enumerate() {
                let (writer, cut, first) = (rng.usize(..size), rng.usize(..len), rng.u64(..1 << 40));
                piece[..cut].iter_mut().zip(first..).for_each(|(element, value)| *element = value);
                if writer == me {
                    array.put(&piece[..cut], owner, 0);
                }
                for (adder, index) in [(); 4].map(|()| (rng.usize(..size), rng.usize(cut..len))) {
                    piece[index] += first;
                    match self.own.bool() {
                        _ if adder != me => {}
                        true => array.atomic(owner, index).add(first),
                        false => _ = array.atomic(owner, index).fetch_add(first),
                    }
                }
            }
            self.dawdle();
            team.barrier();
            let (owner, mut copy) = (self.own.usize(..size), vec![0; len]);
            array.get(&mut copy, owner, 0);
            assert!(copy == model[owner]);
            array.local(|piece| assert!(piece == model[me]));
        }
    }

    /// Signalling puts go round the team in a random order.
    fn pass_baton(&mut self, team: &Team, seed: u64) {
        let (mut rng, mut order) = (Rng::with_seed(seed), Vec::from_iter(0..team.size()));
        rng.shuffle(&mut order);
        let (len, turn) = (1 << rng.u8(..15), order.iter().position(|&rank| rank == team.rank()).unwrap());
        let (array, semaphore) =
            (team.allocate::<usize>(len).unwrap(), self.image.semaphore(Default::default()));
        let (ids, next) = (team.collect(&[semaphore.id()]), order[(turn + 1) % team.size()]);
        let take = || {
            semaphore.wait(2);
            assert!(
                (0..len)
                    .map(array.own_reader())
                    .all(|value| value == (turn + team.size() - 1) % team.size() + 1)
            );
        };
        if turn > 0 {
            take();
        }
        team.post(ids[next], 1);
        self.dawdle();
        array.put_signal(&vec![turn + 1; len], next, 0, ids[next], 1);
        if turn == 0 {
            take();
        }
    }

    /// Active messages that each hop along a seeded path.
    fn relay(&mut self, seed: u64) {
        let (image, size) = (self.image, self.image.size());
        let stop = move |[origin, hops]: [usize; 2]| {
            Rng::with_seed(seed ^ (origin * 64 + hops) as u64).usize(..size)
        };
        let handlers = Handlers::new().on(|visits: &mut usize, context, [origin, hops]: [usize; 2]| {
            *visits += 1;
            if hops > 0 {
                context.send(stop([origin, hops - 1]), [origin, hops - 1]);
            }
        });
        let mut visits = 0;
        image.serve(&mut visits, handlers, |active| {
            self.dawdle();
            active.send(stop([image.rank(), 9]), [image.rank(), 9]);
        });
        let all = (0..size).flat_map(|origin| (0..10).map(move |hops| stop([origin, hops])));
        assert_eq!(visits, all.filter(|&rank| rank == image.rank()).count());
    }
}

/// Calls `run` with each layout and its seed: the `usual` ones, unless the variables ask for others.
fn for_each_layout(usual: &[&str], mut run: impl FnMut(&str, u64)) {
    let mut run = |layout: &str| {
        if !can_run(layout) {
            return;
        }
        println!("{layout}");
        run(&format!("{layout} stall-timeout=30s"), layout.rsplit_once('=').unwrap().1.parse().unwrap());
    };
    if let Ok(layout) = std::env::var("SOAK_LAYOUT") {
        return run(&layout);
    }
    let Ok(seconds) = std::env::var("SOAK_SECONDS") else { return usual.iter().copied().for_each(run) };
    let end = Instant::now() + Duration::from_secs(seconds.parse().unwrap());
    while Instant::now() < end {
        let nodes = fastrand::choice([1, 1, 1, 2, 2, 3, 4, 5, 7]).unwrap();
        let most = fastrand::choice([2, 4, 24 / nodes]).unwrap();
        let threads = Vec::from_iter(
            (0..nodes).map(|_| fastrand::usize(1 + usize::from(nodes == 1)..=most).to_string()),
        );
        let extra =
            fastrand::choice(["", "", "", " pin=none", " flat", if nodes > 1 { " two-hosts" } else { "" }])
                .unwrap();
        run(&format!("{nodes}x{}{extra} SEED={}", threads.join(","), fastrand::u32(..)));
    }
}

#[test]
fn random_programs_agree_with_the_model() {
    let main = |image: &Image| {
        let mut program = Program::new(image);
        (0..STEPS).for_each(|_| program.step());
    };
    for_each_layout(
        &["1x2 SEED=1", "1x11 SEED=2", "2x1 SEED=3", "3x3,1,2 SEED=4", "2x2 two-hosts SEED=5"],
        |layout, _| {
            succeeds(&[layout], main);
        },
    );
}

/// What a job must say of each kind of fault.
const FAULTS: [&[&str]; 6] = [
    &["panicked", "injected"],
    &["panicked", "injected"],
    &["disagree", "broadcast(7 x u8, root 0)"],
    &["disagree", "reduce_all(70001 x u64"],
    &["an image returned"],
    &["deadlock", "receive from any rank with tag 7"],
];

#[test]
fn a_fault_in_a_random_program_gives_one_clean_error() {
    let main = |image: &Image| {
        let mut program = Program::new(image);
        let (fault, world) = (program.teams[0].as_ref().unwrap().1 % 6, image.world());
        let is_culprit = image.rank() == program.shared.usize(..image.size());
        (0..program.shared.usize(..STEPS / 4)).for_each(|_| program.step());
        let mut values = vec![0u64; 70_000];
        match fault {
            0 if is_culprit => panic!("injected"),
            1 => {
                world.scan_in_place(&mut values, |left, _| if is_culprit { panic!("injected") } else { left })
            }
            2 if is_culprit => world.broadcast_in_place(&mut [0u8; 7], 0),
            3 if is_culprit => world.reduce_all_in_place(&mut vec![0u64; 70_001], Sum),
            4 if is_culprit => return,
            5 if is_culprit => _ = world.receive(&mut [0u8], None, 7),
            _ => {}
        }
        // A member may have had no share of the scan, but some member of each node has one here.
        world.reduce_all_in_place(&mut values, |left, _| {
            if is_culprit && fault == 1 { panic!("injected") } else { left }
        });
        (0..STEPS).for_each(|_| program.step());
    };
    let usual = ["1x3 SEED=6", "2x2 SEED=7", "1x9 SEED=8", "3x1 SEED=9", "2x1,2 SEED=10", "3x2 SEED=11"];
    for_each_layout(&usual, |layout, seed| {
        outcomes(&[layout], main)
            .iter()
            .for_each(|outcome| outcome.assert_failure(FAULTS[seed as usize % 6]));
    });
}
