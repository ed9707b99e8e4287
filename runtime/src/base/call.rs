//! What a collective call was: hashed to compare between images, and printed when they differ.

use crate::base::element::{Element, mix};
use crate::base::error::{Error, ErrorKind};
use crate::base::line::SourceLine;
use bytemuck::{CheckedBitPattern, NoUninit};
use std::fmt;

/// When a collective may first touch buffers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(u8)]
pub enum Entry {
    /// Any image's, once any image has entered. Served as [`Entry::My`].
    No,
    /// An image's, once that image has entered.
    #[default]
    My,
    /// Only once every image has entered.
    All,
}

/// What the completion of a collective proves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(u8)]
pub enum Exit {
    /// Nothing, until every image has completed. Served as [`Exit::My`].
    No,
    /// The caller's buffers are finished.
    #[default]
    My,
    /// Every image's buffers are finished.
    All,
}

#[derive(Clone, Copy, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(u8)]
pub(crate) enum Kind {
    Barrier,
    NamedBarrier,
    Broadcast,
    Scatter,
    Gather,
    GatherAll,
    Exchange,
    Reduce,
    ReduceAll,
    /// Its count is that of the whole source.
    ReduceScatter,
    Scan,
    ExclusiveScan,
    ExactTotal,
    Collect,
    GatherUneven,
    ScatterUneven,
    ExchangeUneven,
    Split,
    /// The first call on a strided team.
    Strided,
    /// The last call on a team that a program made. Its site is that of the making.
    Leave,
    /// The start of serving. Its count is a hash of the handlers' types.
    Serve,
    Quiesce,
    Allocate,
    /// Its count is the number of the array, as that of `Free` is.
    Local,
    Free,
    /// The last call of every image, made for it when its function returns.
    Return,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Barrier => "barrier",
            Self::NamedBarrier => "split-phase barrier",
            Self::Broadcast => "broadcast",
            Self::Scatter => "scatter",
            Self::Gather => "gather",
            Self::GatherAll => "gather_all",
            Self::Exchange => "exchange",
            Self::Reduce => "reduce",
            Self::ReduceAll => "reduce_all",
            Self::ReduceScatter => "reduce_scatter",
            Self::Scan => "scan",
            Self::ExclusiveScan => "exclusive_scan",
            Self::ExactTotal => "exact_total",
            Self::Collect => "collect",
            Self::GatherUneven => "gather_uneven",
            Self::ScatterUneven => "scatter_uneven",
            Self::ExchangeUneven => "exchange_uneven",
            Self::Split => "split",
            Self::Strided => "strided",
            Self::Leave => "drop of the team made",
            Self::Serve => "serve",
            Self::Quiesce => "quiesce",
            Self::Allocate => "allocate",
            Self::Local => "local",
            Self::Free => "drop",
            Self::Return => "return",
        }
    }

    /// Whether it moves no data.
    pub fn is_barrier(self) -> bool {
        matches!(
            self,
            Self::Barrier
                | Self::Serve
                | Self::Allocate
                | Self::Local
                | Self::Free
                | Self::Strided
                | Self::Return
        )
    }

    pub fn is_scan(self) -> bool {
        matches!(self, Self::Scan | Self::ExclusiveScan)
    }

    pub fn has_root(self) -> bool {
        matches!(
            self,
            Self::Broadcast
                | Self::Scatter
                | Self::Gather
                | Self::Reduce
                | Self::GatherUneven
                | Self::ScatterUneven
        )
    }
}

/// Which operator a reduction uses. Public only because a public trait names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(u8)]
pub enum OperatorName {
    None,
    Sum,
    ExactSum,
    Product,
    Min,
    Max,
    BitAnd,
    BitOr,
    BitXor,
    Custom,
}

/// The parts of a call that fit one word.
#[derive(Clone, Copy, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub(crate) struct Shape {
    pub kind: Kind,
    pub operator: OperatorName,
    pub entry: Entry,
    pub exit: Exit,
    pub root: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub shape: Shape,
    pub element: &'static Element,
    /// Elements in one block.
    pub count: usize,
    pub site: SourceLine,
}

impl Call {
    /// A call without data, from the user's line.
    #[track_caller]
    #[inline(always)]
    pub fn bare(kind: Kind) -> Self {
        let shape = Shape { kind, operator: OperatorName::None, entry: Entry::My, exit: Exit::My, root: 0 };
        Self { shape, element: Element::of::<()>(), count: 0, site: SourceLine::caller() }
    }

    /// A hash of all that images must agree on.
    #[inline(always)]
    pub fn signature(&self) -> u64 {
        mix(mix(self.element.fingerprint(), bytemuck::cast(self.shape)), self.count as u64)
    }

    /// Whether its modes ask for a barrier.
    #[inline(always)]
    pub fn synchronises(&self) -> bool {
        self.shape.entry == Entry::All || self.shape.exit == Exit::All
    }

    #[inline(always)]
    pub fn block_bytes(&self) -> usize {
        self.count * self.element.size
    }
}

/// The error for a `call` that another member has matched with a different one, whose hash is the same.
#[cold]
pub(crate) fn forged_agreement(call: &Call) -> Error {
    Error::new(
        ErrorKind::Disagreement,
        format!("images disagree on a collective call\n  some of them: {call}"),
    )
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shape { kind, operator, entry, exit, root } = self.shape;
        match kind {
            Kind::Return => return write!(f, "return from the function given to `run` at {}", self.site),
            Kind::Serve => {
                return write!(
                    f,
                    "serve(handlers with hash {:04x}) at {}",
                    self.count >> 16 & 0xffff,
                    self.site
                );
            }
            Kind::Allocate => return write!(f, "allocate::<{}> at {}", self.element.name(), self.site),
            Kind::Local | Kind::Free => {
                return write!(f, "{} of the team's array {} at {}", kind.name(), self.count, self.site);
            }
            Kind::Barrier
            | Kind::NamedBarrier
            | Kind::Quiesce
            | Kind::Split
            | Kind::Strided
            | Kind::Leave
            | Kind::ExactTotal => {
                return write!(f, "{} at {}", kind.name(), self.site);
            }
            Kind::Collect | Kind::GatherUneven | Kind::ScatterUneven | Kind::ExchangeUneven => {
                write!(f, "{}({}", kind.name(), self.element.name())?;
            }
            _ => write!(f, "{}({} x {}", kind.name(), self.count, self.element.name())?,
        }
        match operator {
            OperatorName::None => {}
            OperatorName::Custom => f.write_str(", own operator")?,
            built_in => write!(f, ", {built_in:?}")?,
        }
        if kind.has_root() {
            write!(f, ", root {root}")?;
        }
        if (entry, exit) != Default::default() {
            write!(f, ", Entry::{entry:?}, Exit::{exit:?}")?;
        }
        write!(f, ") at {}", self.site)
    }
}

/// A call that is not collective, for reports.
pub(crate) struct Site(pub &'static str, pub SourceLine);

impl Site {
    /// From the user's line.
    #[track_caller]
    #[inline(always)]
    pub fn of(name: &'static str) -> Self {
        Self(name, SourceLine::caller())
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.0, self.1)
    }
}
