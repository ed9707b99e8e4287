//! What holds a receive's outcome cannot be ignored by accident.
#![deny(unused_must_use)]

use parweave::{ReceiveError, Request, Status};

type Receive<'a> = Request<'a, (Result<Status, ReceiveError>, &'a mut [u8])>;

fn main() {}

fn ignore_outcomes(one: Receive, all: Vec<Receive>, any: &mut [Option<Receive>]) {
    one.wait();
    Request::wait_all(all);
    Request::wait_any(any);
    Request::test_any(any);
}
