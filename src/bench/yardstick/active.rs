//! Ping-pong with active messages: the leader of a pair sends, and its peer's handler replies.

use anyhow::{Result, ensure};
use parweave::bytemuck::{Pod, Zeroable};
use parweave::{Context, Handlers, Image};

use super::pair::Pair;
use super::step_ns;

const TRIPS_CHECKED: u64 = 100;

#[derive(Clone, Copy, Pod, Zeroable)]
#[bytemuck(crate = "parweave::bytemuck")]
#[repr(C)]
struct Ping(u64);

#[derive(Clone, Copy, Pod, Zeroable)]
#[bytemuck(crate = "parweave::bytemuck")]
#[repr(C)]
struct Pong(u64);

/// The pings or pongs that an image has handled.
#[derive(Debug, Default, PartialEq)]
struct Handled {
    count: u64,
    sum: u64,
}

impl Handled {
    fn add(&mut self, value: u64) {
        self.count += 1;
        self.sum = self.sum.wrapping_add(value);
    }
}

/// Half the nanoseconds of a round trip. Collective.
pub fn one_way_ns(image: &Image) -> f64 {
    let mut handled = Handled::default();
    with_trips(image, &mut handled, |trip| step_ns(image.world(), |step| trip(step as u64))) / 2.0
}

/// Checks that both images of each pair get every value once. Collective.
pub fn check(image: &Image) -> Result<()> {
    // The factor spreads a trip's number over all eight bytes.
    let values = (1..=TRIPS_CHECKED).map(|trip| trip.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let (mut found, mut expected) = (Handled::default(), Handled::default());
    with_trips(image, &mut found, |trip| values.clone().for_each(trip));
    if Pair::of(image.world()).is_some() {
        values.for_each(|value| expected.add(value));
    }
    ensure!(found == expected, "image {}: active_ping_pong: {found:?}, expected {expected:?}", image.rank());
    Ok(())
}

/// Serves the handlers while `body` runs, and gives it a function that takes a value on one round trip.
fn with_trips<R>(image: &Image, handled: &mut Handled, body: impl FnOnce(&mut dyn FnMut(u64)) -> R) -> R {
    let handlers = Handlers::new()
        .on(|handled: &mut Handled, context: &Context, Ping(value)| {
            handled.add(value);
            context.reply(Pong(value));
        })
        .on(|handled: &mut Handled, _: &Context, Pong(value)| handled.add(value));
    let pair = Pair::of(image.world());
    image.serve(handled, handlers, |active| {
        let mut trips = 0;
        body(&mut |value| {
            let Some(Pair { peer, leads }) = pair else { return };
            if leads {
                active.send(peer, Ping(value));
            }
            trips += 1;
            active.block_until(|handled| handled.count >= trips);
        })
    })
}
