//! Makes a crate into the extension module of a Python package.

use std::ffi::OsString;
use std::process::ExitCode;

use pyo3::prelude::*;
use pyo3::types::PyCFunction;

use crate::training::Training;

/// Makes this crate a Python package with the whole API of `bprop`, whose `ops` are all the primitives linked here.
///
/// It goes at the root of a `cdylib`, which maturin builds: `examples/extension` has the `pyproject.toml`. With
/// `python_package!(command = bprop::cli::main_with)`, the package also has the `bprop` command, as `_command:main`.
#[macro_export]
macro_rules! python_package {
    ($(command = $command:path)?) => {
        mod __bprop_package {
            pub(crate) use $crate::__private::pyo3;

            #[pyo3::pymodule]
            #[pyo3(crate = "crate::__bprop_package::pyo3")]
            fn _native(module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
                $crate::__private::package(module, ::bprop::__wheel::TRAINING, None $(.or(Some($command as fn(_) -> _)))?)
            }
        }
    };
}

/// `command` takes a command line, of which the first word is its name.
pub fn package(
    module: &Bound<'_, PyModule>,
    training: Training,
    command: Option<fn(Vec<OsString>) -> ExitCode>,
) -> PyResult<()> {
    crate::populate(module)?;
    module.add("training", training)?;
    if let Some(command) = command {
        let function = PyCFunction::new_closure(
            module.py(),
            Some(c"command"),
            Some(c"command(arguments)\n--\n\n"),
            move |arguments, _| {
                let (line,) = arguments.extract()?;
                let status = arguments.py().detach(|| command(line));
                PyResult::Ok((0..=u8::MAX).find(|&code| status == code.into()).unwrap_or(1))
            },
        );
        module.add("command", function?)?;
    }
    // The stubs would have to repeat this list.
    module.delattr("__all__")
}
