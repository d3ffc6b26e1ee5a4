//! Whether a value is a tensor or a function, and where each may be used.
//!
//! These checks run before a program does, wherever the kind is plain from its text. That makes both modes refuse
//! the same mistakes, also in code that never runs. The interpreter repeats them on actual values.

use bprop::{Error, Result, ensure, error};

#[derive(Clone, Copy)]
pub enum Kind<'a> {
    Tensor,
    Function(Signature<'a>),
    /// A parameter or the result of a call, before the program runs.
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Signature<'a> {
    pub name: &'a str,
    /// How many arguments it still takes.
    pub arity: usize,
    pub outputs: usize,
}

#[cold]
pub fn not_a_tensor(function: &str) -> Error {
    error!(Type, "expected a tensor, found the Function `{function}`")
}

pub fn not_a_function() -> Error {
    error!(Type, "expected a function, found a tensor")
}

impl<'a> Kind<'a> {
    pub fn require_tensor(self) -> Result<()> {
        match self {
            Self::Function(Signature { name, .. }) => Err(not_a_tensor(name)),
            _ => Ok(()),
        }
    }

    fn signature(self) -> Result<Option<Signature<'a>>> {
        match self {
            Self::Tensor => Err(not_a_function()),
            Self::Function(signature) => Ok(Some(signature)),
            Self::Unknown => Ok(None),
        }
    }

    pub fn require_callable(self, arguments: usize, results: usize) -> Result<()> {
        let Some(Signature { name, arity, outputs }) = self.signature()? else { return Ok(()) };
        ensure!(arguments == arity, Type, "the number of arguments is {arguments}, but `{name}` takes {arity}");
        ensure!(results == outputs, Type, "the number of `outs` is {results}, but `{name}` returns {outputs}");
        Ok(())
    }

    /// What `Partial` makes of this function.
    pub fn partial(self, arguments: usize) -> Result<Self> {
        let Some(whole @ Signature { name, arity, .. }) = self.signature()? else { return Ok(Self::Unknown) };
        ensure!(arguments <= arity, Type, "the number of arguments is {arguments}, but `{name}` takes only {arity}");
        Ok(Self::Function(Signature { arity: arity - arguments, ..whole }))
    }

    /// What `Switch` makes of this value and another.
    pub fn either(self, other: Self) -> Result<Self> {
        match (self, other) {
            (Self::Unknown, known) | (known, Self::Unknown) => Ok(known),
            (Self::Tensor, Self::Tensor) => Ok(self),
            (Self::Function(a), Self::Function(b)) if (a.arity, a.outputs) == (b.arity, b.outputs) => Ok(self),
            (Self::Function(a), Self::Function(b)) => {
                Err(error!(Type, "`{}` and `{}` differ in the number of their arguments or outputs", a.name, b.name))
            }
            _ => Err(error!(Type, "one value is a tensor, and the other a function")),
        }
    }
}
