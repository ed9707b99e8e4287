use crate::harness::{Outcome, launch, memory_kib, succeeds, test_of};
use parweave::{Config, Image, Sum};

fn sum_of_ranks(image: &Image) -> usize {
    let mut total = [image.rank()];
    image.world().reduce_all_in_place(&mut total, Sum);
    total[0]
}

fn is_first_node() -> bool {
    ["OMPI_COMM_WORLD_RANK", "PMI_RANK"].iter().any(|name| std::env::var(name).is_ok_and(|rank| rank == "0"))
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs MPI")]
fn ranks_are_dense_node_by_node() {
    succeeds(&["3x2,1,3"], |image| {
        let mut nodes = [0; 6];
        image.world().gather_all(&[image.node()], &mut nodes);
        assert_eq!((nodes, image.nodes()), ([0, 0, 1, 2, 2, 2], 3));
        assert_eq!(image.node_team().rank(), [0, 1, 0, 0, 1, 2][image.rank()]);
    });
}

#[test]
fn several_worlds_run_at_once_without_mpi() {
    std::thread::scope(|threads| {
        for images in 1..=6 {
            threads.spawn(move || {
                for _ in 0..20 {
                    let results = Config::default()
                        .threads_per_node(images)
                        .run(|image| (image.rank(), sum_of_ranks(image)));
                    assert_eq!(
                        results.unwrap(),
                        Vec::from_iter((0..images).map(|rank| (rank, images * (images - 1) / 2)))
                    );
                }
            });
        }
    });
    #[cfg(feature = "mpi")]
    assert!(!parweave::mpi::environment::is_initialized());
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs MPI")]
fn a_launched_program_may_run_one_job_after_another() {
    let main =
        || (0..3).try_for_each(|_| parweave::run(|image| assert_eq!(sum_of_ranks(image), 6)).map(drop));
    launch(test_of(&main), &["2x2"], main).iter().for_each(Outcome::assert_success);
}

#[cfg(feature = "mpi")]
#[test]
fn a_communicator_that_is_handed_over_stays_usable() {
    use parweave::mpi::{self, topology::Color, traits::*};
    let main = || {
        let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Multiple).unwrap();
        let all = universe.world();
        let half = all.split_by_color(Color::with_value(all.rank() % 2)).unwrap();
        assert_eq!(Config::from_env()?.run_on(&half, sum_of_ranks)?, [6, 6]);
        assert!(!mpi::environment::is_finalized());
        let mut ranks = [0; 4];
        all.all_gather_into(&all.rank(), &mut ranks[..]);
        assert_eq!(ranks, [0, 1, 2, 3]);
        Ok(())
    };
    launch(test_of(&main), &["4x2"], main).iter().for_each(Outcome::assert_success);
}

#[cfg(feature = "mpi")]
#[test]
fn an_mpi_that_takes_one_thread_at_a_time_works() {
    use parweave::mpi::{self, Threading};
    let body = |image: &Image| {
        let (world, across) = (image.world(), (image.rank() + image.size() / 2) % image.size());
        if image.rank() == 0 {
            let second = Config::default().run_on(&mpi::topology::SimpleCommunicator::world(), |_| ());
            assert!(second.unwrap_err().to_string().contains("another job of this process"));
        }
        let mut model = crate::model::Model::new(image, world, 1, 200 << 10);
        for round in 0..300 {
            let data = vec![round; if round % 30 == 0 { 50_000 } else { 3 }];
            let mut got = vec![0usize; data.len()];
            world.send_receive(&data, across, &mut got, across, 0).unwrap();
            assert!(got == data);
            if round % 10 == 0 {
                model.step();
            }
        }
    };
    let main = || {
        let (universe, granted) = mpi::initialize_with_threading(Threading::Serialized).unwrap();
        assert_eq!(granted, Threading::Serialized);
        Config::from_env()?.run_on(&universe.world(), body).map(drop)
    };
    launch(test_of(&main), &["2x4", "2x3 two-hosts"], main).iter().for_each(Outcome::assert_success);
}

#[cfg(feature = "mpi")]
#[test]
fn an_mpi_without_threads_is_refused() {
    let main = || {
        let universe = parweave::mpi::initialize().unwrap();
        Config::default().run_on(&universe.world(), |_| ()).map(drop)
    };
    launch(test_of(&main), &["1x1"], main)
        .iter()
        .for_each(|job| job.assert_failure(&["thread level Single"]));
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs MPI")]
fn nodes_with_different_settings_are_refused() {
    let main = || Config::from_env()?.flat(is_first_node()).run(|_| ()).map(drop);
    for job in launch(test_of(&main), &["2x1"], main) {
        assert!(
            !job.success && job.stderr.contains("nodes differ in") && job.stderr.contains("flat"),
            "{job:#?}"
        );
    }
}

#[test]
fn an_idle_image_takes_little_memory() {
    let main = || {
        let resident_kib = |images| {
            let read = |image: &Image| {
                image.world().barrier();
                let resident = memory_kib("VmRSS");
                image.world().barrier();
                resident
            };
            Config::default().threads_per_node(images).run(read).map(|sizes| sizes[0])
        };
        let (one, many) = (resident_kib(1)?, resident_kib(257)?);
        println!("KiB per image {}", (many - one) / 256);
        assert!((many - one) / 256 < 256);
        Ok(())
    };
    launch(test_of(&main), &["1x1"], main).iter().for_each(Outcome::assert_success);
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs MPI")]
fn nodes_with_different_builds_are_refused() {
    let main = || {
        if is_first_node() {
            let other = std::path::Path::new(env!("CARGO_BIN_EXE_parweave")).with_file_name("examples/sum");
            panic!("{}", std::os::unix::process::CommandExt::exec(&mut std::process::Command::new(other)));
        }
        parweave::run(|_| ()).map(drop)
    };
    for job in launch(test_of(&main), &["2x1"], main) {
        assert!(!job.success && job.stderr.contains("nodes differ in the program's build"), "{job:#?}");
    }
}
