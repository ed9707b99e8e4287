//! Turns timed batches of steps into one figure, the way that the MPI peers in `benches/` do.

const BATCHES: usize = 9;

/// The median nanoseconds of a step, over batches that are grown until one lasts `least_seconds`.
///
/// `batch_seconds` times so many steps. It must give all images the same time, so that all go on alike.
pub fn median_step_ns(images: usize, least_seconds: f64, mut batch_seconds: impl FnMut(usize) -> f64) -> f64 {
    let mut steps = 2 * images;
    // The first batch only warms up: it could be slow enough to end the doubling too soon.
    batch_seconds(steps);
    while batch_seconds(steps) < least_seconds {
        steps *= 2;
    }
    let mut seconds: [f64; BATCHES] = std::array::from_fn(|_| batch_seconds(steps));
    seconds.sort_by(f64::total_cmp);
    seconds[BATCHES / 2] / steps as f64 * 1e9
}
