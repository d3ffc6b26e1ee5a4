//! The text form of a statement.

use std::fmt::{self, Display};

use super::{Kind, Stmt, Var};
use crate::util::CollectCold;
use crate::value::Array;

fn names(vars: impl IntoIterator<Item = Var>) -> String {
    vars.into_iter().map(|var| format!("%{var}")).collect_cold::<Vec<_>>().join(", ")
}

/// A scalar's value, and the abstract of anything else.
impl Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.meta().rank() == 0).then(|| self.to_numbers().ok()).flatten().as_deref() {
            _ if self.is_symbolic_zero() => write!(f, "zeros {}", self.meta()),
            Some([value]) => write!(f, "{value}_{}", self.meta().dtype),
            Some([real, imag]) => write!(f, "({real}{imag:+}i)_{}", self.meta().dtype),
            _ => write!(f, "constant {}", self.meta()),
        }
    }
}

impl Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constant(array) => write!(f, "{array}"),
            Self::Primitive(site) => write!(f, "{}", site.op.as_ref()),
            Self::TupleGetItem { index, .. } => write!(f, "TupleGetItem{{{index}}}"),
            Self::Closure(code) => write!(f, "Closure{{{}}}", code.name()),
            Self::Assume(meta) => write!(f, "Assume{{{meta}}}"),
            Self::Part(index) => write!(f, "Part{{{index}}}"),
            Self::MakeTuple => f.write_str("MakeTuple"),
            Self::This => f.write_str("This"),
            Self::Call => f.write_str("Call"),
            Self::Switch => f.write_str("Switch"),
            Self::SwitchLayer => f.write_str("SwitchLayer"),
            Self::Depend => f.write_str("Depend"),
            Self::Anew => f.write_str("Anew"),
            Self::Settle => f.write_str("Settle"),
            Self::Zero => f.write_str("Zero"),
            Self::Accumulate => f.write_str("Accumulate"),
            Self::Like => f.write_str("Like"),
            Self::LikeOrRows => f.write_str("LikeOrRows"),
        }
    }
}

impl Display for Stmt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}{}", names(self.outputs.clone()), if self.stopped { "stopped " } else { "" }, self.kind)?;
        if self.inputs.is_empty() { Ok(()) } else { write!(f, "({})", names(self.inputs.iter().copied())) }
    }
}
