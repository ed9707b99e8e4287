//! A collective call with its arguments checked and its types erased.

use super::blocks::{Blocks, Pattern};
use super::operator::Operator;
use crate::base::call::{Call, Kind, OperatorName};
use crate::base::element::Element;
use crate::base::span::{Combine, Scratch, Source, Target};
use crate::engine::membership::View;
use crate::transport::network::{Spread, Value};
use bytemuck::Pod;
use std::ops::Range;

#[derive(Clone, Copy)]
pub(crate) struct Operation<'a> {
    pub call: Call,
    /// Empty where the member sends nothing.
    pub source: Source<'a>,
    /// Empty where the member receives nothing.
    pub target: Target<'a>,
    /// Where the target lies in the result of a reduction.
    pub offset: usize,
    /// Whether the grouping of operands shows in the result.
    pub inexact: bool,
}

impl<'a> Operation<'a> {
    /// A reduction to all, in place, that the runtime makes on behalf of `call`.
    pub fn unchecked<T: Pod>(call: Call, buffer: &'a mut [T]) -> Self {
        let call = Call { element: Element::of::<T>(), count: buffer.len(), ..call };
        let target = Target::of_mut(buffer);
        Self { call, source: target.source(), target, offset: 0, inexact: false }
    }

    /// Makes this a reduction by `O`.
    #[inline(always)]
    pub fn by<T, O: Operator<T>>(mut self, _: &O) -> Self {
        self.call.shape.operator = O::NAME;
        self.inexact = !O::EXACT || O::NAME == OperatorName::Custom;
        self
    }

    #[inline(always)]
    pub fn pattern(&self) -> Pattern {
        Pattern::of_call(&self.call)
    }

    /// The bytes of a reduction's result that this member gets.
    pub fn window(&self) -> Range<usize> {
        self.offset..self.offset + self.target.len()
    }

    /// What this member gets of the bytes `range` of the result, counted from their start, and where that goes.
    pub fn overlap(&self, range: Range<usize>) -> (Range<usize>, Target<'a>) {
        let (start, end) = (range.start.max(self.offset), range.end.min(self.window().end));
        match start < end {
            true => (
                start - range.start..end - range.start,
                self.target.slice(start - self.offset..end - self.offset),
            ),
            false => (0..0, Target::EMPTY),
        }
    }

    #[inline(always)]
    pub fn blocks<'b>(&'b self, view: &'b View) -> Blocks<'b> {
        Blocks {
            view,
            pattern: self.pattern(),
            len: self.call.block_bytes(),
            source: self.source,
            target: self.target,
        }
    }

    /// Brings a group's `input` to the `output` of the groups that need the result.
    #[inline(always)]
    pub fn spread<'b>(
        &self,
        view: &'b View,
        operator: Option<&'b dyn Combine>,
        (input, output): (Source<'b>, Target<'b>),
        room: &'b mut Scratch,
    ) -> Spread<'b> {
        let (pattern, group) = (self.pattern(), |rank| view.roster.group_of(rank));
        let reduction = operator.map(|operator| (operator, room.take(input.len())));
        let (from, to, element_size) =
            (pattern.from.map(group), pattern.to.map(group), self.call.element.size);
        let is_built_in = self.call.shape.operator != OperatorName::Custom;
        let link = view.link().rooted(pattern.root().is_some(), input.len(), true);
        Spread::new(link, Value { from, to, input, output, reduction, element_size, is_built_in })
    }

    /// The length of the longer buffer.
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.source.len().max(self.target.len())
    }

    /// Whether [`Posted`] can carry out this kind of call.
    #[inline(always)]
    pub fn suits_posts(&self) -> bool {
        !self.call.shape.kind.is_scan() && self.call.shape.kind != Kind::ReduceScatter
    }
}
