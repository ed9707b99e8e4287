//! The algorithms of the collectives, on bytes. Each is a future that a member runs when its turn comes.

mod alone;
mod blocks;
mod crossing;
mod even;
mod exact;
mod methods;
mod moves;
mod operation;
mod operator;
mod posted;
mod reduce;
mod run;
mod scan;
mod shared_value;
mod uneven;

pub(crate) use alone::Alone;
pub(crate) use blocks::{Pattern, even_share};
pub use exact::{ExactSum, Term};
pub(crate) use exact::{Float, WHOLE, WHOLE_LEN, exact_digits};
pub(crate) use methods::{Method, posts};
pub(crate) use operation::Operation;
pub use operator::{BitAnd, BitOr, BitXor, Located, Max, Min, Operator, Product, Sum};
pub(crate) use operator::{Erased, NO_OPERATOR};
pub(crate) use posted::Posted;
pub(crate) use run::framed;
pub(crate) use uneven::{List, Sink, UnevenMove};
