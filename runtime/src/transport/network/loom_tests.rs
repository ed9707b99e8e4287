//! A model of the injector. `transport::node::loom_tests` ends with the proof that it can fail.

use super::channel::{Network, Remote};
use super::packs::CreditUse;
use super::wire::Fabric;
use crate::base::envelope::{Content, Envelope};
use crate::base::span::Source;
use crate::base::sync::checking::{explore, spawn};
use crate::base::wait::{Poison, Waiters};
use crate::transport::node::{Exposed, Inbox};
use std::sync::Arc;

#[test]
fn a_frame_that_is_left_for_the_holder_is_sent() {
    for (preemptions, threads) in [(5, 2), (2, 3)] {
        explore(preemptions, move || {
            let fabrics = Fabric::simulate(4);
            let waiters = Arc::new(Waiters::new(1, false, true, Poison::new(false)));
            let (inboxes, exposed) = ([Inbox::open().0].into(), Arc::new(Exposed::new(1)));
            let network = Arc::new(Network::open(&fabrics[0], (0..=4).collect(), inboxes, exposed, waiters));
            let send = |node| {
                let (network, envelope) = (network.clone(), Envelope::of_runtime(Content::Eager, 0));
                let to = Remote { rank: node, node };
                spawn(move || assert!(network.send(to, envelope, [Source::EMPTY; 2], CreditUse::None)))
            };
            Vec::from_iter((1..=threads).map(send)).into_iter().for_each(|thread| thread.join().unwrap());
            assert_eq!(fabrics[0].messages_on_their_way(), threads);
        });
    }
}
