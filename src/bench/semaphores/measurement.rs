//! One timed ping-pong or flood.

use std::fmt;

use anyhow::{Context, Result, ensure};

use super::MOST_COUNT;
use super::link::{Link, Put, Signal};
use crate::bench::harness::slowest_seconds;
use crate::bench::units::format_bytes;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Traffic {
    /// Each message is answered before the next
    PingPong,
    /// The even image sends without waiting
    Flood,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Content {
    /// Posts alone
    Sync,
    /// Puts of every size
    Data,
}

#[derive(Clone, Copy)]
pub enum Message {
    Post,
    PostMany(u32),
    Data(Put, usize),
}

#[derive(Clone, Copy)]
pub struct Measurement {
    pub traffic: Traffic,
    pub message: Message,
    pub iterations: u32,
}

impl Traffic {
    pub fn name(self) -> &'static str {
        match self {
            Self::PingPong => "ping_pong",
            Self::Flood => "flood",
        }
    }

    pub fn messages_per_iteration(self) -> f64 {
        match self {
            Self::PingPong => 2.0,
            Self::Flood => 1.0,
        }
    }
}

impl Message {
    pub fn name(self) -> &'static str {
        match self {
            Self::Post => "post",
            Self::PostMany(_) => "post_n",
            Self::Data(put, _) => put.name(),
        }
    }

    pub fn bytes(self) -> usize {
        if let Self::Data(_, bytes) = self { bytes } else { 0 }
    }

    /// What the message adds to the receiver's semaphore or flag.
    pub fn count(self) -> u32 {
        if let Self::PostMany(count) = self { count } else { 1 }
    }

    pub fn content(self) -> Content {
        if matches!(self, Self::Data(..)) { Content::Data } else { Content::Sync }
    }

    pub fn signal(self) -> Signal {
        if let Self::Data(put, _) = self { put.signal() } else { Signal::Semaphore }
    }

    fn send(self, link: &mut Link, times: u32) {
        match self {
            Self::Data(put, bytes) => link.send(put, bytes, times),
            _ => (0..times).for_each(|_| link.image.world().post(link.signals.peers, self.count())),
        }
    }

    fn receive(self, link: &mut Link) {
        match self {
            Self::Data(put, _) => link.receive(put),
            _ => link.signals.own.wait(self.count()),
        }
    }
}

impl Measurement {
    /// Shrinks a flood until all of it fits in a semaphore, since the receiver may fall any way behind.
    pub fn new(traffic: Traffic, mut message: Message, mut iterations: u32) -> Self {
        if traffic == Traffic::Flood {
            if let Message::PostMany(count) = &mut message {
                *count = (MOST_COUNT / iterations).max(2).min(*count);
            }
            iterations = iterations.min(MOST_COUNT / message.count());
        }
        Self { traffic, message, iterations }
    }

    /// Sends new data, and returns the slowest image's time. Collective.
    pub fn seconds(self, link: &mut Link) -> f64 {
        let Self { traffic, message, iterations } = self;
        link.renew_source(message.bytes());
        // A flood is timed to its last arrival, because the receivers' times count too.
        slowest_seconds(link.image.world(), || match (traffic, link.leads) {
            (Traffic::PingPong, true) => (0..iterations).for_each(|_| {
                message.send(link, 1);
                message.receive(link);
            }),
            (Traffic::PingPong, false) => (0..iterations).for_each(|_| {
                message.receive(link);
                message.send(link, 1);
            }),
            (Traffic::Flood, true) => message.send(link, iterations),
            (Traffic::Flood, false) => (0..iterations).for_each(|_| message.receive(link)),
        })
    }

    /// Checks what the last run left behind.
    pub fn check(self, link: &mut Link) -> Result<()> {
        let rank = link.image.rank();
        ensure!(!link.signals.own.try_wait(1), "image {rank}: {self}: more was posted than was sent");
        if self.traffic == Traffic::Flood && link.leads {
            return Ok(());
        }
        link.check_inbox(self.message.bytes(), link.partner).with_context(|| format!("image {rank}: {self}"))
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.traffic.name(), self.message.name(), format_bytes(self.message.bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_flood_shrinks_to_fit_in_a_semaphore() {
        let fitted = |traffic, message, iterations| {
            let measurement = Measurement::new(traffic, message, iterations);
            (measurement.message.count(), measurement.iterations)
        };
        assert_eq!(fitted(Traffic::PingPong, Message::PostMany(100), 100_000), (100, 100_000));
        assert_eq!(fitted(Traffic::Flood, Message::PostMany(100), 10), (100, 10));
        assert_eq!(fitted(Traffic::Flood, Message::PostMany(100), 1000), (65, 1000));
        assert_eq!(fitted(Traffic::Flood, Message::PostMany(100), 100_000), (2, 32_767));
        assert_eq!(fitted(Traffic::Flood, Message::Post, 100_000), (1, 65_535));
    }
}
