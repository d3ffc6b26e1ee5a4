//! The commonest calls, from Python's tensors to Python's tensors with no Python in between.

use std::sync::{Mutex, PoisonError};

use bprop::__bindings::{call_declared, known_dtype};
use bprop::{Argument, Arity, AttributeValue, DType, DynPrimitive, Many, Tensor};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyInt, PySlice, PyTuple, PyType};
use pyo3::{ffi, intern};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::call::Declaration;
use crate::inspect::call_in_rust;
use crate::value::{Value, checked};

/// No attribute that is longer takes the shortcut.
const LONGEST_LIST: usize = 64;

/// The sets of attributes that one shortcut remembers.
const MOST_REMEMBERED: usize = 1024;

/// `bprop.Tensor`
static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();

#[pyfunction]
pub fn set_tensor_class(kind: Bound<'_, PyType>) {
    CLASS.get_or_init(kind.py(), || kind.clone().unbind());
}

/// What an instance of `Tensor` itself holds. A subclass may have ways of its own.
fn unwrapped(object: &Bound<'_, PyAny>) -> Option<Tensor> {
    let py = object.py();
    let value = object.get_type().is(CLASS.get(py)?).then(|| object.getattr(intern!(py, "_value")))?.ok()?;
    Some(value.cast::<Value>().ok()?.get().0.clone())
}

#[allow(unsafe_code, reason = "it spares every operation a call of `__new__`")]
fn wrapped(py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyAny>> {
    let class = CLASS.get(py).expect("an argument was a tensor").bind(py);
    // SAFETY: this is what `object.__new__` comes to for a class that is written in Python, and gives a new reference.
    let tensor = unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyType_GenericAlloc(class.as_type_ptr(), 0)) }?;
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

/// Attributes or an index, as numbers that differ wherever those do.
type Key = SmallVec<[i64; 16]>;

/// Nothing unless the object is made of Python's own numbers, tuples, slices, `None` and `...`.
fn add_to_key(key: &mut Key, object: &Bound<'_, PyAny>, is_nested: bool) -> Option<()> {
    let py = object.py();
    if let Some(number) = number(object) {
        key.extend_from_slice(&match number {
            AttributeValue::Int(value) => [0, value],
            AttributeValue::Float(value) => [1, value.to_bits() as i64],
            _ => return None,
        });
    } else if let Ok(flag) = object.cast::<PyBool>() {
        key.push(2 + i64::from(flag.is_true()));
    } else if object.is_none() || object.is(py.Ellipsis()) {
        key.push(4 + i64::from(object.is_none()));
    } else if object.is_instance_of::<PySlice>() {
        key.push(6);
        for name in [intern!(py, "start"), intern!(py, "stop"), intern!(py, "step")] {
            let part = object.getattr(name).ok().filter(|part| !part.is_instance_of::<PySlice>())?;
            add_to_key(key, &part, true)?;
        }
    } else {
        let items = object.cast_exact::<PyTuple>().ok().filter(|items| !is_nested && items.len() <= LONGEST_LIST)?;
        key.extend_from_slice(&[7, items.len() as i64]);
        items.iter_borrowed().try_for_each(|item| add_to_key(key, &item, true))?;
    }
    Some(())
}

/// Calls a primitive on tensors that share a dtype and on numbers that fit it. For all else it gives `None`.
#[pyclass(frozen, module = "bprop._native")]
pub struct Shortcut {
    declaration: &'static bprop::Declaration,
    /// Whether the registry knows it by its name.
    is_named: bool,
    /// The primitive with all its attributes at their defaults, and with those that it has been given.
    plain: Option<DynPrimitive>,
    remembered: Mutex<FxHashMap<Key, DynPrimitive>>,
    holds_values: Vec<bool>,
    dtypes: Vec<DType>,
}

type Arguments = SmallVec<[Argument<Tensor>; 2]>;

impl Shortcut {
    fn inputs(&self, given: &[Bound<'_, PyAny>]) -> Option<Arguments> {
        let (mut arguments, mut dtype, mut has_float) = (Arguments::new(), None, false);
        for (object, &holds_values) in given.iter().zip(&self.holds_values) {
            arguments.push(if let Some(tensor) = unwrapped(object) {
                let own = known_dtype(&tensor)?;
                if holds_values && *dtype.get_or_insert(own) != own {
                    return None;
                }
                Argument::One(tensor)
            } else {
                let number = number(object)?;
                has_float |= matches!(number, AttributeValue::Float(_));
                Argument::Constant(number)
            });
        }
        let fits = |dtype: &DType| self.dtypes.contains(dtype) && !(has_float && dtype.is_integer());
        dtype.filter(fits).map(|_| arguments)
    }

    /// The primitive for a key. Nothing if its `attributes` have a fault, which the general way then names.
    fn recalled(&self, key: Key, attributes: &dyn Fn() -> Option<Vec<AttributeValue>>) -> Option<DynPrimitive> {
        let remembered = || self.remembered.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(found) = remembered().get(&key) {
            return Some(found.clone());
        }
        let (values, declared) = (attributes()?, self.declaration.attributes());
        (self.is_named && values.len() <= declared.len()).then_some(())?;
        let named: Vec<_> = declared.iter().map(|attribute| attribute.name()).zip(values).collect();
        let (made, mut all) = (DynPrimitive::new(self.declaration.name(), &named).ok()?, remembered());
        if all.len() == MOST_REMEMBERED {
            all.clear();
        }
        Some(all.entry(key).or_insert(made).clone())
    }

    fn apply<'py>(&self, py: Python<'py>, primitive: Option<&DynPrimitive>, inputs: &Arguments) -> Found<'py> {
        let apply = || {
            let results: Many<Tensor> = match primitive {
                Some(primitive) => primitive.call(inputs)?,
                None => call_declared(self.declaration, inputs, &[])?,
            };
            checked(results[0].clone())
        };
        wrapped(py, call_in_rust(py, apply)?).map(Some)
    }
}

type Found<'py> = PyResult<Option<Bound<'py, PyAny>>>;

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
            is_named,
            remembered: Mutex::default(),
            plain: is_named.then(|| DynPrimitive::new(declared.name(), &[]).ok()).flatten(),
            holds_values: declaration.value_inputs(),
            dtypes: bprop::__bindings::DTYPES.into_iter().filter(is_listed).collect(),
        }
    }

    #[pyo3(signature = (*arguments))]
    fn __call__<'py>(&self, arguments: &Bound<'py, PyTuple>) -> Found<'py> {
        let (py, given) = (arguments.py(), arguments.iter().collect::<SmallVec<[_; 4]>>());
        let (Some(inputs), mut key) = (self.inputs(&given), Key::new()) else { return Ok(None) };
        let constants = &given[inputs.len()..];
        if constants.is_empty() {
            return self.apply(py, self.plain.as_ref(), &inputs);
        }
        let is_keyed = constants.iter().try_for_each(|constant| add_to_key(&mut key, constant, false));
        let primitive = is_keyed.and_then(|()| self.recalled(key, &|| constants.iter().map(attribute).collect()));
        primitive.map_or(Ok(None), |primitive| self.apply(py, Some(&primitive), &inputs))
    }

    /// `x[index]`, for the shortcut of `StridedSlice`, which is then never called in another way.
    fn sliced<'py>(&self, x: Bound<'py, PyAny>, index: &Bound<'py, PyAny>) -> Found<'py> {
        let (py, mut key) = (x.py(), Key::new());
        let (Some(inputs), Some(())) = (self.inputs(&[x]), add_to_key(&mut key, index, false)) else { return Ok(None) };
        let attributes = || {
            let entries = index.cast::<PyTuple>().cloned().or_else(|_| PyTuple::new(py, [index])).ok()?;
            slicing(&entries).ok()??.iter().map(|one| attribute(&one)).collect()
        };
        self.recalled(key, &attributes).map_or(Ok(None), |primitive| self.apply(py, Some(&primitive), &inputs))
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
