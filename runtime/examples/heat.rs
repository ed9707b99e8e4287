//! Heat spreads through a square plate with cold edges. Each image has a band of rows, and works on
//! its inner rows while the outer ones travel to its neighbours.

use clap::Parser;
use std::{f64::consts::PI, time::Instant};

#[derive(Parser)]
struct Arguments {
    #[arg(default_value = "256")]
    side: std::num::NonZeroUsize,
    #[arg(default_value_t = 100)]
    steps: u32,
}

/// One step for the rows of `new`. `old` starts a row earlier, and ends a row later.
fn relax(old: &[f64], new: &mut [f64], width: usize) {
    for (old, new) in old.windows(3 * width).step_by(width).zip(new.chunks_exact_mut(width)) {
        let (up, row, down) = (&old[1..], &old[width..2 * width], &old[2 * width + 1..]);
        for (((new, row), up), down) in new[1..].iter_mut().zip(row.windows(3)).zip(up).zip(down) {
            *new = 0.2 * (up + down + row[0] + row[1] + row[2]);
        }
    }
}

fn main() -> Result<(), parweave::Error> {
    let Arguments { side, steps } = Arguments::parse();
    let (side, width, angle) = (side.get(), side.get() + 2, PI / (side.get() + 1) as f64);
    parweave::run(|image| {
        let Some(team) = image.world().filter(image.rank() < side) else { return };
        let (rank, rows) = (team.rank(), team.share(side));
        let (len, neighbours) = (rows.len() * width, [rank.wrapping_sub(1), rank + 1]);
        // A sine wave keeps its shape, and fades at a known rate.
        let wave = |at: usize| {
            (angle * (rows.start + at / width) as f64).sin() * (angle * (at % width) as f64).sin()
        };
        let mut old = Vec::from_iter((0..len + 2 * width).map(wave));
        let mut new = old.clone();

        team.barrier();
        let started = Instant::now();
        for _ in 0..steps {
            let (above, rest) = old.split_at_mut(width);
            let (own, below) = rest.split_at_mut(len);
            image.scope(|scope| {
                let sides = [(&own[..width], above), (&own[len - width..], below)];
                for (peer, (edge, halo)) in
                    neighbours.into_iter().zip(sides).filter(|side| side.0 < team.size())
                {
                    team.start(scope).send_receive(edge, peer, halo, peer, 0);
                }
                relax(own, &mut new[2 * width..], width);
            });
            relax(&old[..3 * width], &mut new[width..], width);
            relax(&old[len - width..], &mut new[len..], width);
            std::mem::swap(&mut old, &mut new);
        }
        let seconds = team.reduce_all_value(started.elapsed().as_secs_f64(), parweave::Max);

        let fade = (0.2 + 0.8 * angle.cos()).powf(steps.into());
        assert!(
            (width..width + len).all(|at| (old[at] - fade * wave(at)).abs() < 1e-9),
            "wrong temperatures"
        );
        if rank == 0 {
            println!("{side} x {side} points faded to {fade:.6} in {seconds:.6} s");
        }
    })?;
    Ok(())
}
