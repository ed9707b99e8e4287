//! Where one method hands over to the next, and what was measured there, on two Zen 3 cores.
//!
//! Cores are near if they share a cache, and far if they do not. That is timed as the job runs, and so
//! is whether a buffer has changed (see `node::distance`). Images are crowded if they share cores.

use std::ops::RangeInclusive;
use std::time::Duration;

/// Reading a line that another core wrote took 30 ns from a near core, and 130 ns from a far one.
pub(crate) const FAR: Duration = Duration::from_nanos(80);

/// A collective is posted up to here. Posting and lending cost the same at 2 to 4 KiB.
pub(crate) const POSTED_BYTES: usize = 2 << 10;
/// When crowded, a step costs a turn of the scheduler, which pays for more copying.
pub(crate) const CROWDED_POSTED_BYTES: usize = 32 << 10;
/// Every receiver of posts folds them all, so reductions pay for that sooner. For 8 KiB, posting and
/// lending took 4.7 and 6.8 µs on three images, and 13.7 and 18.6 on seven. They meet near 20 KiB.
pub(crate) const CROWDED_POSTED_REDUCTION_BYTES: usize = 16 << 10;
/// Of a collective between far cores. Parts of 8 KiB were half as fast as 32, and above 64 gained nothing.
pub(crate) const STREAM_PART_BYTES: RangeInclusive<usize> = 16 << 10..=64 << 10;

/// Data that has been requested or lent is streamed to a far core from here, since that takes another round
/// trip. Streaming against pulling took 2.7 and 2.6 µs for 8 KiB, and 5.2 and 8.6 µs for 32 KiB.
pub(crate) const STREAMED_ON_REQUEST_BYTES: usize = 12 << 10;
/// Where no round trip shows, as in a put or a run of messages, the two cost the same here.
pub(crate) const STREAMED_BYTES: usize = 4 << 10;
/// A near sender copies half of a message from here. For 4 KiB that took 0.46 µs against 0.37, for 32 KiB
/// 2.0 against 2.3, and for 4 MiB 245 against 342.
pub(crate) const SHARED_COPY_BYTES: usize = 32 << 10;
/// When crowded, waiting for a message's receiver costs more than copying this much twice.
pub(crate) const CROWDED_EAGER_BYTES: usize = 32 << 10;

/// An operand from another node comes in parts of this length, each folded while the next is on its way.
pub(crate) const FOLDED_BYTES: usize = 256 << 10;
/// A block this long crosses the network by itself. MPI copies blocks that share a message twice more.
pub(crate) const SEPARATE_BYTES: usize = 128 << 10;

// The last three are reasoned, not timed: they matter on more nodes than two cores can run at once.

/// From here on, halving a value between nodes saves enough bytes for its extra rounds.
pub(crate) const HALVING_BYTES: usize = 32 << 10;
/// Up to this many bytes between two of many groups, fewer messages are worth extra hops.
pub(crate) const ROUTED_BYTES: usize = 2 << 10;
/// Between two or three groups, uneven pieces up to here go with their lengths, in one frame.
pub(crate) const BUNDLED_BYTES: usize = 48 << 10;
