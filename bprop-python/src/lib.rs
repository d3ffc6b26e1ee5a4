//! The native half of the Python package `bprop`, and the interpreter that a Rust program embeds.
//!
//! Depend on the `bprop` crate with its `python` feature. The other half, in `python/bprop`, handles trees, signatures
//! and operators, so that only flat lists of tensors cross the border.
#![cfg(feature = "interpreter")]
#![deny(unsafe_code)]
#![warn(missing_docs)]

extern crate bprop_core as bprop;

mod batching;
mod border;
mod call;
mod check;
mod context;
mod custom;
#[expect(unsafe_code, reason = "DLPack is an interface in C")]
mod dlpack;
mod embed;
#[expect(unsafe_code, reason = "DLPack is an interface in C")]
mod exchange;
mod exported;
mod inspect;
#[cfg(feature = "onnx")]
mod onnx;
#[expect(unsafe_code, reason = "OpenMP is an interface in C")]
mod openmp;
mod package;
mod primitive;
mod rules;
mod settings;
mod shortcut;
mod training;
mod transforms;
mod value;
mod wording;

pub use embed::load;
use pyo3::prelude::*;

/// What the macro's output refers to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use pyo3;

    pub use crate::package::package;
    pub use crate::training::Training;
}

/// Makes `module` into `bprop._native`, over the registry of the program or library that calls this.
pub fn populate(module: &Bound<'_, PyModule>) -> PyResult<()> {
    bprop::__bindings::set_interrupt_check(border::check_signals);
    inspect::set_package(module)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("OutOfMemoryError", border::out_of_memory_class(module.py())?)?;
    module.add_class::<value::Value>()?;
    module.add_class::<call::Declaration>()?;
    module.add_class::<rules::Handle>()?;
    module.add_class::<shortcut::Shortcut>()?;
    module.add_class::<training::Training>()?;
    module.add_class::<transforms::Jit>()?;
    module.add_class::<transforms::Pullback>()?;
    module.add_class::<exported::Exported>()?;
    module.add_class::<exported::Taped>()?;
    module.add_class::<exported::Remainder>()?;
    module.add_class::<exchange::Exchange>()?;
    #[cfg(feature = "onnx")]
    module.add_class::<onnx::OnnxModel>()?;
    macro_rules! add {
        ($($function:path),*) => { $(module.add_function(wrap_pyfunction!($function, module)?)?;)* };
    }
    add!(call::primitive_names, call::built_in_names, call::exact, custom::custom_gradient);
    add!(rules::allow, rules::deny, rules::unregister, rules::resolve, rules::not_written, rules::set_strong_zeros);
    add!(check::check, check::check_function, primitive::declare, primitive::forget_plans, transforms::solve);
    add!(dlpack::from_capsule, dlpack::copy_to_capsule, dlpack::share_in_capsule, exported::stamp);
    add!(openmp::use_openmp, shortcut::set_tensor_class, shortcut::slicing, settings::release_memory);
    add!(settings::threads, settings::set_threads, settings::call_depth, settings::set_call_depth);
    add!(settings::max_tensor_bytes, settings::set_tensor_bytes, inspect::draw, inspect::named, inspect::profile);
    add!(custom::explain_custom, inspect::explain, inspect::set_anomaly_detection);
    add!(transforms::value_and_grad, transforms::vjp, transforms::jvp, transforms::hvp);
    add!(batching::vmap, batching::jacobian, batching::sparse_jacobian, transforms::checkpoint);
    add!(transforms::cond, transforms::while_loop, transforms::scan, transforms::stack, transforms::is_tracing);
    Ok(())
}
