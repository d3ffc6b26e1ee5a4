//! The commonest calls, from Python's tensors to Python's tensors with no Python in between.

use bprop::__bindings::{call_declared, known_dtype};
use bprop::{Argument, Arity, AttributeValue, DType, DynPrimitive, Many, Result, Tensor};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyInt, PySlice, PyTuple, PyType};

use crate::call::Declaration;
use crate::inspect::call_in_rust;
use crate::value::{Value, checked};

/// No attribute that is longer takes the shortcut.
const LONGEST_LIST: usize = 64;

/// `bprop.Tensor`, and `object.__new__`.
static CLASS: PyOnceLock<(Py<PyType>, Py<PyAny>)> = PyOnceLock::new();

#[pyfunction]
pub fn set_tensor_class(kind: Bound<'_, PyType>) -> PyResult<()> {
    let new = kind.getattr("__new__")?.unbind();
    CLASS.get_or_init(kind.py(), || (kind.clone().unbind(), new));
    Ok(())
}

/// What an instance of `Tensor` itself holds. A subclass may have ways of its own.
fn unwrapped(object: &Bound<'_, PyAny>) -> Option<Tensor> {
    let py = object.py();
    let value = object.get_type().is(&CLASS.get(py)?.0).then(|| object.getattr(intern!(py, "_value")))?.ok()?;
    Some(value.cast::<Value>().ok()?.get().0.clone())
}

fn wrapped(py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyAny>> {
    let (class, new) = CLASS.get(py).expect("an argument was a tensor");
    let tensor = new.bind(py).call1((class,))?;
    tensor.setattr(intern!(py, "_value"), value).map(|()| tensor)
}

fn number(object: &Bound<'_, PyAny>) -> Option<AttributeValue> {
    if let Ok(float) = object.cast_exact::<PyFloat>() {
        return Some(AttributeValue::Float(float.value()));
    }
    object.cast_exact::<PyInt>().ok()?.extract().ok().map(AttributeValue::Int)
}

fn attribute(object: &Bound<'_, PyAny>) -> Option<AttributeValue> {
    if let Ok(items) = object.cast_exact::<PyTuple>() {
        let numbers = items.iter().map(|item| number(&item));
        return (items.len() <= LONGEST_LIST).then(|| numbers.collect::<Option<_>>().map(AttributeValue::List))?;
    }
    object.cast::<PyBool>().map_or_else(|_| number(object), |flag| Some(AttributeValue::Bool(flag.is_true())))
}

/// Calls a primitive on tensors that share a dtype and on numbers that fit it. For all else it gives `None`.
#[pyclass(frozen, module = "bprop._native")]
pub struct Shortcut {
    declaration: &'static bprop::Declaration,
    /// The primitive with all its attributes at their defaults.
    plain: Option<DynPrimitive>,
    holds_values: Vec<bool>,
    dtypes: Vec<DType>,
}

impl Shortcut {
    fn arguments(&self, given: &Bound<'_, PyTuple>) -> Option<Vec<Argument<Tensor>>> {
        let (mut arguments, mut dtype, mut has_float) = (Vec::with_capacity(given.len()), None, false);
        for (position, object) in given.iter_borrowed().enumerate() {
            arguments.push(if position >= self.holds_values.len() {
                Argument::Constant(attribute(&object)?)
            } else if let Some(tensor) = unwrapped(&object) {
                let own = known_dtype(&tensor)?;
                if self.holds_values[position] && *dtype.get_or_insert(own) != own {
                    return None;
                }
                Argument::One(tensor)
            } else {
                let number = number(&object)?;
                has_float |= matches!(number, AttributeValue::Float(_));
                Argument::Constant(number)
            });
        }
        let fits = |dtype: &DType| self.dtypes.contains(dtype) && !(has_float && dtype.is_integer());
        dtype.filter(fits).map(|_| arguments)
    }

    fn apply(&self, arguments: &[Argument<Tensor>]) -> Result<Value> {
        let results: Many<Tensor> = match &self.plain {
            Some(plain) if arguments.len() <= self.holds_values.len() => plain.call(arguments)?,
            _ => call_declared(self.declaration, arguments, &[])?,
        };
        checked(results[0].clone())
    }
}

#[pymethods]
impl Shortcut {
    #[new]
    fn new(declaration: &Declaration, dtypes: Vec<String>) -> Self {
        let Declaration(declared) = *declaration;
        let is_simple =
            declared.output_count() == Some(1) && declared.inputs().iter().all(|input| input.arity() != Arity::Tuple);
        let is_named = bprop::declaration(declared.name()).is_ok_and(|found| std::ptr::eq(found, declared));
        let is_listed = |dtype: &DType| is_simple && dtypes.iter().any(|name| name == dtype.name());
        Self {
            declaration: declared,
            plain: is_named.then(|| DynPrimitive::new(declared.name(), &[]).ok()).flatten(),
            holds_values: declaration.value_inputs(),
            dtypes: bprop::__bindings::DTYPES.into_iter().filter(is_listed).collect(),
        }
    }

    #[pyo3(signature = (*arguments))]
    fn __call__<'py>(&self, arguments: &Bound<'py, PyTuple>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (py, Some(arguments)) = (arguments.py(), self.arguments(arguments)) else { return Ok(None) };
        wrapped(py, call_in_rust(py, || self.apply(&arguments))?).map(Some)
    }
}

/// The attributes of `StridedSlice` for an index of Python's own integers, slices, `None` and `...`, or `None`.
#[pyfunction]
pub fn slicing<'py>(index: &Bound<'py, PyTuple>) -> PyResult<Option<Bound<'py, PyTuple>>> {
    const LARGEST: i64 = 1 << 62;
    let py = index.py();
    let integer = |object: &Bound<'_, PyAny>| -> PyResult<i64> {
        let whole = || py.import("operator")?.call_method1("index", (object,));
        let clamped = |_| Ok(if whole()?.lt(0)? { -LARGEST } else { LARGEST });
        object.extract::<i64>().map(|value| value.clamp(-LARGEST, LARGEST)).or_else(clamped)
    };
    let [mut begin, mut end, mut strides] = [0, 0, 1].map(|absent| vec![absent; index.len()]);
    let [mut no_begin, mut no_end, mut ellipsis, mut new_axis, mut shrink] = [0i64; 5];
    for (position, entry) in index.iter().enumerate() {
        let bit = 1i64.checked_shl(position as u32).unwrap_or_default();
        if entry.is_exact_instance_of::<PyInt>() {
            (begin[position], shrink) = (integer(&entry)?, shrink | bit);
        } else if entry.is_instance_of::<PySlice>() {
            let parts = [
                (intern!(py, "start"), &mut begin, &mut no_begin),
                (intern!(py, "stop"), &mut end, &mut no_end),
                (intern!(py, "step"), &mut strides, &mut 0),
            ];
            for (name, bounds, absent) in parts {
                let part = entry.getattr(name)?;
                if part.is_none() { *absent |= bit } else { bounds[position] = integer(&part)? }
            }
        } else if entry.is_none() {
            new_axis |= bit;
        } else if entry.is(py.Ellipsis()) {
            ellipsis |= bit;
        } else {
            return Ok(None);
        }
    }
    let [begin, end, strides] = [begin, end, strides].map(|bounds| PyTuple::new(py, bounds));
    (begin?, end?, strides?, no_begin, no_end, ellipsis, new_axis, shrink).into_pyobject(py).map(Some)
}
