//! The checked arguments of a non-blocking collective, in a form that is `Send`.

use super::arguments::Buffers::{Apart, InPlace};
use crate::api::team::Team;
use crate::base::call::{Call, Kind};
use crate::base::span::{Source, Span, Target};
use crate::engine::collective::Operation;
use bytemuck::{Pod, cast_slice};
use std::ops::Range;

/// An operation with ranges in place of its spans, which could not go to another thread.
pub(super) struct Plan<'a> {
    pub call: Call,
    /// `None` if the source is a part of the destination.
    apart: Option<&'a [u8]>,
    source: Range<usize>,
    target: Range<usize>,
    offset: usize,
    inexact: bool,
}

impl<'a> Plan<'a> {
    /// Checks the arguments as [`Operation::new`] does, whose result `adjust` may change.
    #[track_caller]
    #[inline(always)]
    pub fn new<T: Pod>(
        team: &Team,
        kind: Kind,
        (apart, destination): (Option<&'a [T]>, &mut [T]),
        root: usize,
        adjust: impl FnOnce(Operation<'_>) -> Operation<'_>,
    ) -> Self {
        let start = destination.as_ptr().addr();
        let buffers = match apart {
            Some(source) => Apart(source, destination),
            None => InPlace(destination),
        };
        let Operation { call, source, target, offset, inexact } =
            adjust(Operation::new(team, kind, buffers, root));
        let range = |span: Source<'_>, start: usize| {
            let first = if span.is_empty() { 0 } else { span.start().addr() - start };
            first..first + span.len()
        };
        let source = range(source, apart.map_or(start, |source| source.as_ptr().addr()));
        Self {
            call,
            apart: apart.map(cast_slice),
            source,
            target: range(target.source(), start),
            offset,
            inexact,
        }
    }

    /// The length of the longer buffer.
    pub fn bytes(&self) -> usize {
        self.source.len().max(self.target.len())
    }

    /// The operation again, on the same `destination`.
    #[inline(always)]
    pub fn operation<'b>(&'b self, destination: &'b mut [u8]) -> Operation<'b> {
        fn part<'b, const WRITABLE: bool>(
            whole: Span<'b, WRITABLE>,
            range: &Range<usize>,
        ) -> Span<'b, WRITABLE> {
            if range.is_empty() { Span::EMPTY } else { whole.slice(range.clone()) }
        }
        let (&Self { call, offset, inexact, .. }, whole) = (self, Target::of_mut(destination));
        let source = part(self.apart.map_or(whole.source(), Source::of), &self.source);
        Operation { call, source, target: part(whole, &self.target), offset, inexact }
    }
}
