//! A window of messages and its one answer: the unit in which message rates are measured.

use parweave::{Handle, Messenger, Request};

pub const MESSAGES: usize = 64;
const ANSWER: [u8; 0] = [];

/// One end of a stream of windows. The messages go under `tag`, and the answers under the next tag.
#[derive(Clone, Copy)]
pub struct Stream<'a> {
    pub handle: &'a Handle<Messenger>,
    pub peer: usize,
    pub tag: u32,
}

impl Stream<'_> {
    /// Sends `window` in equal parts, all started before any is waited for, and awaits the answer.
    pub fn send(self, window: &[f64]) {
        let Self { handle, peer, tag } = self;
        handle.scope(|scope| {
            let messages = window.chunks_exact(window.len() / MESSAGES);
            _ = Request::wait_all(messages.map(|message| handle.start(scope).send(message, peer, tag)));
        });
        handle.receive(&mut { ANSWER }, peer, tag + 1).expect("an answer is empty");
    }

    /// Receives a window, and answers once `read` has seen it.
    pub fn receive<R>(self, window: &mut [f64], read: impl FnOnce(&[f64]) -> R) -> R {
        let Self { handle, peer, tag } = self;
        handle.scope(|scope| {
            let messages = window.chunks_exact_mut(window.len() / MESSAGES);
            let requests = messages.map(|message| handle.start(scope).receive(message, peer, tag));
            for (status, _) in Request::wait_all(requests) {
                status.expect("both ends divide a window alike");
            }
        });
        let seen = read(window);
        handle.send(&ANSWER, peer, tag + 1);
        seen
    }
}
