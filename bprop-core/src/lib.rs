//! The values, registry, expander and engines of bprop. Depend on the `bprop` crate, which re-exports them.

#![warn(missing_docs)]

extern crate self as bprop;

// Each module knows only those above it here, but for the three that docs/architecture.md explains.

mod util;

mod place;

mod error;

mod interrupt;
mod observer;
mod scope;

pub mod limits;

mod cpu;

mod value;

mod primitive;

mod ir;
mod plan;

mod engine;
mod operand;
mod rule;

mod transform;

mod check;
pub mod inspect;
mod opaque;

pub use bprop_macros::{Attribute, Tree, bprop, forward, primitive};
pub use check::{CheckReport, Checker, check};
pub use cpu::{set_threads, threads};
pub use engine::batch::Batched;
pub use engine::eager::{Backward, Tape, no_grad};
pub use error::{Error, ErrorKind, Result};
pub use half;
pub use ndarray;
pub use num_complex;
pub use operand::ops;
pub use operand::{
    Argument, DynPrimitive, Frozen, Input, Many, Operand, Outputs, Primitive, Static, Tensor, Tree, call_named,
};
pub use place::SourceLocation;
pub use primitive::{
    Arity, Attribute, AttributeDeclaration, AttributeValue, Declaration, InputDeclaration, IntoAttribute, Node,
    Payload, Sample,
};
pub use rule::expander::{Builder, NodeExt, with_target};
pub use rule::registry::{
    BpropHandle, Resolution, Source, allow, can_expand, declaration, declarations, deny, resolve, with_override,
};
pub use rule::strong_zeros::with_strong_zeros;
pub use scope::Target;
pub use transform::{
    Condition, Loss, Outcome, Pullback, Solver, Sparsity, checkpoint, checkpointed_scan, cond, fixed_point, grad,
    hessian, hvp, jacobian, jit, jvp, linear_solve, root, scan, sparse_hessian, sparse_jacobian, tree_hessian,
    tree_jacobian, value_and_grad, value_and_grad_with, value_and_sparse_grad, vjp, vmap, vmap_axes, while_loop,
};
pub use value::{
    Abstract, DType, DTypeExt, Element, Field, Number, Real, RealExt, Shape, SparseFormat, Storable, View,
    release_memory,
};

/// What a kernel works with.
pub mod kernel {
    pub use crate::cpu::{parallel, vectorize};
    pub use crate::primitive::{In, Indices, Out, Residual, ResidualSlot, Summation, Unfilled, Updated};
    pub use crate::value::{Half, Scratch};

    /// What `array_kernel` and `handover` work with.
    pub mod arrays {
        pub use crate::primitive::Handover;
        pub use crate::value::{Array, Part, contents_of, part_of, require_dense, sparse_of};
    }
}

/// Compiled programs: functions as values, monads, and what the compiler made.
pub mod program {
    pub use crate::operand::context::without_simplification;
    pub use crate::operand::{io_monad, memory_monad};
    pub use crate::transform::compilations;
    pub use crate::transform::function::Value;
}

/// Everything that a rule, a primitive or a model needs, but for the primitives of `bprop-ops`.
pub mod prelude {
    pub use bprop_macros::bprop;

    pub use crate::kernel::{In, Indices, Out, Residual, ResidualSlot, Unfilled};
    pub use crate::ops::*;
    pub use crate::{
        Abstract, Attribute, Batched, Builder, DType, DTypeExt, Element, Frozen, Many, Node, NodeExt, Number, Operand,
        Payload, Primitive, Real, RealExt, Result, Sample, Shape, Storable, Tape, Tensor, Tree, View, checkpoint,
        checkpointed_scan, cond, ensure, error, fixed_point, forward, grad, hessian, hvp, jacobian, jit, jvp,
        linear_solve, no_grad, primitive, root, scan, sparse_hessian, sparse_jacobian, tree_hessian, tree_jacobian,
        value_and_grad, value_and_grad_with, value_and_sparse_grad, vjp, vmap, vmap_axes, while_loop,
    };
}

/// What `bprop-python` and the command need beyond the public API. It may change in any release.
#[doc(hidden)]
pub mod __bindings {
    pub use crate::check::check_named;
    pub use crate::cpu::{Team, delay_forks, with_subnormals, with_team, yield_cores};
    pub use crate::error::did_you_mean;
    pub use crate::inspect::query_of;
    pub use crate::interrupt::set_interrupt_check;

    pub use crate::operand::call_declared;
    pub use crate::operand::context::{at_place, without_overrides};
    pub use crate::operand::names::named_leaves;
    pub use crate::rule::anomaly::is_on as detects_anomalies;
    pub use crate::rule::marks::exact;
    pub use crate::rule::registry::{FOREIGN, foreign_rule, other_name, register_python_bprop, remove_python_bprop};
    pub use crate::scope::{Scope, invalidate_plans};
    pub use crate::transform::{Exported, Remainder, Rest, Reverse, Taped};
    pub use crate::transform::{Snapshot, WithAxes, jacobian_blocks, sparse_matrix, vmap_flat};
    pub use crate::value::{DTYPES, borrowed, detached, from_bytes, memory_of, reserved, with_element, write_bytes};

    /// Whether a tensor is traced, or an eager derivative that is being taken depends on it.
    pub fn is_transformed(tensor: &crate::Tensor) -> bool {
        matches!(tensor.state(), crate::operand::State::Tracked(_) | crate::operand::State::Traced(_))
    }

    /// Changes whenever a function that was compiled under `scope` is out of date.
    pub fn stamp_of(scope: &Scope) -> u64 {
        scope.stamp() ^ crate::scope::epoch()
    }

    /// Whether this thread is tracing a function.
    pub fn is_tracing() -> bool {
        crate::operand::trace::is_active()
    }

    /// The dtype of a tensor, unless it is known only at run time.
    pub fn known_dtype(tensor: &crate::Tensor) -> Option<crate::DType> {
        tensor.known_dtype()
    }

    /// A tangent or a dout that is absent: zeros like `tensor` that add nothing, even to an infinite slope.
    pub fn no_derivative(tensor: &crate::Tensor) -> crate::Tensor {
        match tensor.known_meta().filter(|meta| meta.sparse_format().is_none()) {
            Some(meta) => crate::Tensor::symbolic_zeros(meta.gradient()),
            None => tensor.zero_derivative(),
        }
    }

    /// Whether an error says at which [place](at_place) its call is written.
    pub fn is_placed(error: &crate::Error) -> bool {
        error.is_placed()
    }

    /// The data of a tensor.
    pub fn array_of(tensor: &crate::Tensor) -> crate::Result<crate::value::Array> {
        tensor.concrete().cloned()
    }

    /// The traced tensor that a node stands for.
    pub fn tensor_of(node: crate::Node) -> crate::Tensor {
        node.value()
    }
}

/// What the macros' output refers to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::cpu::native::Instruction;
    pub use crate::value::DTypeExt;
    pub use half::{bf16, f16};
    pub use inventory;
    pub use num_complex::Complex;

    pub use crate::engine::batch::BatchFunction;
    pub use crate::kernel::{Summation, arrays::Array, arrays::Handover};
    pub use crate::operand::names::joined;
    pub use crate::operand::{Forward, from_argument, hasher_of, joined_by_concat, of_same_type, on_arrays};
    pub use crate::ops::sum::composed_sum;
    pub use crate::primitive::{
        AttributeDeclaration, Attributes, BatchAxes, Binding, Bucket, Contraction, Erased, Extras, Grouped,
        InputDeclaration, KernelCall, Returned, Run, Signature, Variant, bound_primitive, choose, declares,
        unsupported,
    };
    pub use crate::rule::expander::{Gradients, InputAt, OutputsOf, Parameter, Pass, PassedAs, RuleResult};
    pub use crate::rule::registry::{OnComplex, Registration, Tier};
}
