//! An image's connection to its neighbour, and the ways of sending data over it.

use anyhow::Result;
use parweave::{Compare, Image, Request, Semaphore, SemaphoreId, SemaphoreOptions, Shared};

use crate::bench::buffer::{PageAligned, allocate_pages};
use crate::bench::harness::Harness;
use crate::bench::pattern::Payload;
use crate::bench::signals::{ONE_TO_ONE, Signals};

/// How a receiver learns of a message.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Signal {
    /// A post to its semaphore
    Semaphore,
    /// An atomic store to a word of its memory
    Flag,
}

/// A way to write into the partner's memory and tell it so.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Put {
    Signalling,
    SignallingAsync,
    ThenFlag,
    AsyncThenFlag,
}

impl Put {
    pub const ALL: [Self; 4] = [Self::Signalling, Self::SignallingAsync, Self::ThenFlag, Self::AsyncThenFlag];
    pub const SIGNALLING: [Self; 2] = [Self::Signalling, Self::SignallingAsync];

    pub fn name(self) -> &'static str {
        match self {
            Self::Signalling => "put_signal",
            Self::SignallingAsync => "put_signal_async",
            Self::ThenFlag => "put_flag",
            Self::AsyncThenFlag => "put_async_flag",
        }
    }

    pub fn signal(self) -> Signal {
        if Self::SIGNALLING.contains(&self) { Signal::Semaphore } else { Signal::Flag }
    }
}

pub struct Link<'a> {
    pub image: &'a Image,
    pub partner: usize,
    /// Whether this image is the one that sends first.
    pub leads: bool,
    pub signals: Signals,
    source: PageAligned<u8>,
    /// Where the inbox is copied to be checked.
    arrived: PageAligned<u8>,
    inbox: Shared<u8>,
    /// The number of flagged puts that have reached each image. It only grows, so it needs no reset.
    flag: Shared<u64>,
    flags_sent: u64,
    flags_seen: u64,
    serial: u64,
}

impl<'a> Link<'a> {
    /// Collective.
    pub fn new(harness: &mut Harness<'a>, max_bytes: usize) -> Result<Self> {
        let image = harness.image;
        let partner = image.rank() ^ 1;
        Ok(Self {
            image,
            partner,
            leads: image.rank() < partner,
            source: harness.agree(PageAligned::zeroed(max_bytes))?,
            arrived: harness.agree(PageAligned::zeroed(max_bytes))?,
            inbox: harness.agree(allocate_pages(image.world(), max_bytes))?,
            flag: harness.agree(allocate_pages(image.world(), 1))?,
            signals: Signals::new(image, ONE_TO_ONE, partner),
            flags_sent: 0,
            flags_seen: 0,
            serial: 0,
        })
    }

    /// Moves to fresh semaphores with these options. Collective.
    pub fn reconnect(&mut self, options: SemaphoreOptions) {
        self.signals = Signals::new(self.image, options, self.partner);
    }

    /// Fills the source with data that no earlier call had. Partners call it in step.
    pub fn renew_source(&mut self, bytes: usize) {
        self.serial += 1;
        Payload::of((self.serial, self.image.rank())).fill(&mut self.source[..bytes]);
    }

    /// Compares every byte of the inbox with the current source of `sender`.
    pub fn check_inbox(&mut self, bytes: usize, sender: usize) -> Result<()> {
        let arrived = &mut self.arrived[..bytes];
        self.inbox.get(arrived, self.image.rank(), 0);
        Payload::of((self.serial, sender)).check(arrived)
    }

    /// Sends the source to the partner `times` times. Asynchronous puts are all in flight together.
    pub fn send(&mut self, put: Put, bytes: usize, times: u32) {
        self.send_to(self.partner, self.signals.peers, put, bytes, times);
    }

    /// Sends the source to this image's own inbox, with a signalling put.
    pub fn send_to_self(&mut self, semaphore: &Semaphore, put: Put, bytes: usize) {
        self.send_to(self.image.rank(), semaphore.id(), put, bytes, 1);
    }

    /// Waits for one message from the partner.
    pub fn receive(&mut self, put: Put) {
        match put.signal() {
            Signal::Semaphore => self.signals.own.wait(1),
            Signal::Flag => {
                self.flags_seen += 1;
                self.flag.wait_until(0, Compare::AtLeast, self.flags_seen);
            }
        }
    }

    fn send_to(&mut self, target: usize, semaphore: SemaphoreId, put: Put, bytes: usize, times: u32) {
        let (image, inbox, source) = (self.image, &self.inbox, &self.source[..bytes]);
        let mut raise_flag = || {
            self.flags_sent += 1;
            self.flag.atomic(target, 0).store(self.flags_sent);
        };
        match put {
            Put::Signalling => (0..times).for_each(|_| inbox.put_signal(source, target, 0, semaphore, 1)),
            Put::SignallingAsync => image.scope(|scope| {
                let start = |_| inbox.start(scope).put_signal(source, target, 0, semaphore, 1);
                _ = Request::wait_all((0..times).map(start));
            }),
            Put::ThenFlag => (0..times).for_each(|_| {
                inbox.put(source, target, 0);
                raise_flag();
            }),
            Put::AsyncThenFlag => image.scope(|scope| {
                _ = Request::wait_all((0..times).map(|_| {
                    let request = inbox.start(scope).put(source, target, 0);
                    // Without it, the flag could overtake a put that is still under way.
                    image.fence();
                    raise_flag();
                    request
                }));
            }),
        }
    }
}
