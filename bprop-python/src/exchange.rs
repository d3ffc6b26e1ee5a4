//! Runs traced functions on PyTorch's tensors, through the table of C functions that DLPack has for that.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use bprop::__bindings::{array_of, detached, no_derivative, with_team};
use bprop::kernel::arrays::Array;
use bprop::{DTypeExt, Result, Tensor};
use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule, PyTuple, PyType};
use pyo3::{ffi, intern};

use crate::border::{in_rust, to_exception};
use crate::dlpack::{Description, MAJOR_VERSION, Owned, Versioned};
use crate::exported::{Exported, Remainder, Taped, handed_over, stamp};
use crate::openmp::team;

/// The start of `DLPackExchangeAPI`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Table {
    version: [u32; 2],
    _earlier_table: usize,
    _allocator: usize,
    from_object: unsafe extern "C" fn(*mut c_void, *mut *mut Versioned) -> c_int,
    to_object: unsafe extern "C" fn(*mut Versioned, *mut *mut c_void) -> c_int,
    describe: Option<unsafe extern "C" fn(*mut c_void, *mut Description) -> c_int>,
}

type Tensors<'py> = Bound<'py, PyTuple>;

fn on_their_threads<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    in_rust(py, || with_team(team(), work))
}

/// Each method gives None if a tensor is more than plain memory on the CPU, and so is for PyTorch's dispatcher.
#[pyclass(frozen, module = "bprop._native")]
pub struct Exchange {
    table: Table,
    /// The classes of tensors that mean nothing but their memory.
    classes: Vec<Py<PyType>>,
}

#[pymethods]
impl Exchange {
    #[new]
    fn new(capsule: &Bound<'_, PyCapsule>, classes: Vec<Py<PyType>>) -> PyResult<Self> {
        let table = capsule.pointer_checked(Some(c"dlpack_exchange_api"))?;
        // SAFETY: a table of any version starts with that version.
        if unsafe { table.cast::<u32>().read() } != MAJOR_VERSION {
            return Err(PyImportError::new_err("this PyTorch has another major version of DLPack"));
        }
        // SAFETY: the version fixes the layout, in which only `describe` may be null.
        Ok(Self { table: unsafe { table.cast().read() }, classes })
    }

    /// Equal for arguments of equal dtypes, shapes and devices, under equal settings.
    fn signature<'py>(&self, arguments: &Tensors<'py>) -> PyResult<Option<Bound<'py, PyBytes>>> {
        let (py, mut signature) = (arguments.py(), Vec::with_capacity(128));
        signature.extend(stamp(py)?.to_ne_bytes());
        for argument in arguments.iter_borrowed() {
            let Some(describe) = self.table.describe.filter(|_| self.is_plain(&argument)) else { return Ok(None) };
            let mut description = MaybeUninit::uninit();
            // SAFETY: the object is of the class that the table came from, and this thread has the GIL.
            if unsafe { describe(argument.as_ptr().cast(), description.as_mut_ptr()) } != 0 {
                PyErr::take(py);
                return Ok(None);
            }
            // SAFETY: it was filled in, and holds until Python code runs again.
            unsafe { description.assume_init_ref() }.add_to(&mut signature);
        }
        Ok(Some(PyBytes::new(py, &signature)))
    }

    fn run<'py>(&self, function: &Exported, inputs: &Tensors<'py>) -> PyResult<Option<Tensors<'py>>> {
        let (py, Some(inputs)) = (inputs.py(), self.borrow(inputs)) else { return Ok(None) };
        self.give(py, on_their_threads(py, || handed_over(function.0.run(&inputs)))?).map(Some)
    }

    /// The outputs followed by the inner values, and the remainder.
    fn forward<'py>(
        &self,
        taped: &Taped,
        inputs: &Tensors<'py>,
    ) -> PyResult<Option<(Tensors<'py>, Option<Remainder>)>> {
        let (py, Some(lent)) = (inputs.py(), self.borrow(inputs)) else { return Ok(None) };
        let (results, remainder) = on_their_threads(py, || {
            // PyTorch would not notice a write to an input that the remainder holds on to.
            let copy = |input: &Tensor| Ok(Tensor::from(detached(array_of(input)?)?));
            let inputs =
                if taped.0.has_remainder() { lent.iter().map(copy).collect::<Result<_>>()? } else { lent.clone() };
            let (results, remainder) = taped.0.forward(&inputs)?;
            Ok((handed_over(Ok(results))?, remainder))
        })?;
        Ok(Some((self.give(py, results)?, remainder.map(Remainder))))
    }

    /// A dout of None is absent.
    fn backward<'py>(
        &self,
        taped: &Taped,
        kept: &Tensors<'py>,
        inner: &Tensors<'py>,
        remainder: Option<&Remainder>,
        douts: &Tensors<'py>,
    ) -> PyResult<Option<Tensors<'py>>> {
        let dout = |(dout, meta): (Bound<'_, PyAny>, &bprop::Abstract)| match dout.is_none() {
            true => Some(no_derivative(&Tensor::zeros(meta.dtype(), meta.shape()))),
            false => self.borrow_one(&dout),
        };
        let (py, douts) = (douts.py(), douts.iter().zip(taped.0.douts()).map(dout).collect::<Option<Vec<_>>>());
        let (Some(kept), Some(inner), Some(douts)) = (self.borrow(kept), self.borrow(inner), douts) else {
            return Ok(None);
        };
        let remainder = remainder.map(|remainder| &remainder.0);
        self.give(py, on_their_threads(py, || handed_over(taped.0.backward(&kept, &inner, remainder, &douts)))?)
            .map(Some)
    }
}

impl Exchange {
    fn is_plain(&self, tensor: &Bound<'_, PyAny>) -> bool {
        self.classes.iter().any(|class| class.as_ptr() == tensor.get_type_ptr().cast())
    }

    fn borrow(&self, tensors: &Tensors<'_>) -> Option<Vec<Tensor>> {
        tensors.iter_borrowed().map(|tensor| self.borrow_one(&tensor)).collect()
    }

    fn borrow_one(&self, tensor: &Bound<'_, PyAny>) -> Option<Tensor> {
        let py = tensor.py();
        // DLPack cannot say that a negation is pending, and PyTorch does not check.
        if !self.is_plain(tensor) || tensor.call_method0(intern!(py, "is_neg")).ok()?.is_truthy().ok()? {
            return None;
        }
        let mut managed = ptr::null_mut();
        // SAFETY: the object is of the class that the table came from, and this thread has the GIL.
        if unsafe { (self.table.from_object)(tensor.as_ptr().cast(), &raw mut managed) } != 0 {
            PyErr::take(py);
            return None;
        }
        // SAFETY: the managed tensor is new, and ours to release.
        let array = unsafe { Owned::new(NonNull::new(managed)?) }.into_array().ok()?;
        // Nor can it say that of a conjugation.
        let is_pending = || tensor.call_method0(intern!(py, "is_conj")).and_then(|flag| flag.is_truthy());
        (!array.meta().dtype().is_complex() || !is_pending().ok()?).then(|| array.into())
    }

    fn give<'py>(&self, py: Python<'py>, arrays: Vec<Array>) -> PyResult<Tensors<'py>> {
        let give = |array| {
            let managed = Owned::<Versioned>::of(array, 0).map_err(|error| to_exception(py, &error))?;
            let mut object = ptr::null_mut();
            // SAFETY: the function takes over the managed tensor, and gives a new reference or sets an exception.
            unsafe {
                (self.table.to_object)(managed.into_raw().as_ptr(), &raw mut object);
                Bound::from_owned_ptr_or_err(py, object.cast::<ffi::PyObject>())
            }
        };
        PyTuple::new(py, arrays.into_iter().map(give).collect::<PyResult<Vec<_>>>()?)
    }
}
