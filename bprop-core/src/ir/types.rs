//! What inference knows of a value: the abstracts of tensors, and the structure around them.

use std::fmt::{self, Display};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::Code;
use crate::util::CollectCold;
use crate::{Abstract, Error, Result, error};

/// An error that stands in for a gradient, and is raised only if that gradient is asked for.
#[derive(Clone)]
pub(crate) struct Poison(pub(crate) Error);

impl PartialEq for Poison {
    fn eq(&self, other: &Self) -> bool {
        self.0.address() == other.0.address()
    }
}

impl Eq for Poison {}

impl Hash for Poison {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_usize(self.0.address());
    }
}

/// `Tensor` and `Any` are the leaves, each of which takes a register at run time. The rest costs nothing.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    Tensor(Abstract),
    /// Known only at run time.
    Any,
    /// A symbolic zero of this abstract.
    Zeros(Abstract),
    /// A symbolic zero of any structure, or an input that is left out.
    Zero,
    Failed(Poison),
    Tuple(Arc<[Type]>),
    Closure(Code, Arc<[Type]>),
    /// The result of a call that does not return.
    Never,
}

impl Type {
    pub(crate) fn meta(&self) -> Option<&Abstract> {
        if let Self::Tensor(meta) | Self::Zeros(meta) = self { Some(meta) } else { None }
    }

    /// What is left when tuples are opened, in order.
    pub(crate) fn elements(&self) -> Vec<&Self> {
        match self {
            Self::Tuple(items) => items.iter().flat_map(Self::elements).collect_cold(),
            other => vec![other],
        }
    }

    /// The type of a value that is of either. Tensors and tuples must agree; functions need not.
    pub(crate) fn join(&self, other: &Self) -> Result<Self> {
        let pairwise =
            |a: &[Self], b: &[Self]| a.iter().zip(b).map(|(a, b)| a.join(b)).collect_cold::<Result<Arc<_>>>();
        Ok(match (self, other) {
            _ if self == other => self.clone(),
            (Self::Never, known) | (known, Self::Never) => known.clone(),
            (Self::Any, _) | (_, Self::Any) => Self::Any,
            (blank @ (Self::Zero | Self::Failed(_)), known) | (known, blank @ (Self::Zero | Self::Failed(_))) => {
                match known {
                    Self::Tensor(meta) | Self::Zeros(meta) => Self::Tensor(meta.clone()),
                    Self::Tuple(items) => Self::Tuple(pairwise(items, &vec![blank.clone(); items.len()])?),
                    _ => Self::Any,
                }
            }
            (Self::Tuple(a), Self::Tuple(b)) if a.len() == b.len() => Self::Tuple(pairwise(a, b)?),
            (Self::Closure(code, a), Self::Closure(same, b)) if code == same => {
                pairwise(a, b).map_or(Self::Any, |captures| Self::Closure(code.clone(), captures))
            }
            (Self::Closure(..), Self::Closure(..)) => Self::Any,
            _ => match (self.meta(), other.meta()) {
                (Some(a), Some(b)) if a == b => Self::Tensor(a.clone()),
                (Some(a), Some(b)) if a.without_rows() == b.without_rows() => Self::Any,
                _ => return Err(error!(Value, "one side gives {self} and the other {other}").within("Switch", None)),
            },
        })
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tensor(meta) => write!(f, "{meta}"),
            Self::Any => f.write_str("?"),
            Self::Zeros(meta) => write!(f, "zeros {meta}"),
            Self::Zero => f.write_str("zero"),
            Self::Failed(_) => f.write_str("an error"),
            Self::Tuple(items) => {
                write!(f, "({})", items.iter().map(Self::to_string).collect_cold::<Vec<_>>().join(", "))
            }
            Self::Closure(code, _) => write!(f, "function `{}`", super::source_name(code.name())),
            Self::Never => f.write_str("nothing"),
        }
    }
}
