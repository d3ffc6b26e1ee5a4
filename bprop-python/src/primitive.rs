//! A primitive that Python declares while it runs, with a forward pass on NumPy data.

use std::any::Any;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex, PoisonError};

use bprop::__bindings::{FOREIGN, array_of, invalidate_plans, tensor_of};
use bprop::__private::{Attributes, Binding, Erased, Extras, Grouped, Signature, bound_primitive};
use bprop::{
    Abstract, Arity, Attribute, AttributeDeclaration, AttributeValue, DType, DTypeExt, Declaration, InputDeclaration,
    Node, Result, SourceLocation, Tensor, ensure, error,
};
use pyo3::prelude::*;

use crate::border::in_python;
use crate::call::{self, to_python};
use crate::value::{Value, tensors, values};

/// The Python object behind each declaration, by its address. Plans refer to both, so they stay for good.
static DEFINITIONS: Mutex<BTreeMap<usize, (&Declaration, &Py<PyAny>)>> = Mutex::new(BTreeMap::new());

/// The name of an input, whether it has a gradient, and its domain.
type Port = (String, bool, Option<(f64, f64)>);

/// What Python knows of a primitive.
#[derive(FromPyObject)]
pub struct Form {
    name: String,
    doc: String,
    file: String,
    line: u32,
    inputs: Vec<Port>,
    attributes: Vec<String>,
    outputs: Vec<String>,
    linear: Vec<Vec<usize>>,
    elementwise: bool,
    has_meaning: bool,
}

/// Declares a primitive whose passes are the methods of `definition`.
#[pyfunction]
pub fn declare(form: Form, definition: Py<PyAny>) -> call::Declaration {
    let text = |text: String| &*text.leak();
    let input = |(name, differentiable, domain): Port| InputDeclaration {
        name: text(name),
        arity: Arity::One,
        differentiable,
        domain: domain.map(|(start, end)| start..end),
    };
    let attribute = |name| AttributeDeclaration { name: text(name), doc: "", default: None };
    let declaration = &*Box::leak(Box::new(Declaration {
        name: text(form.name),
        doc: text(form.doc),
        usage: "",
        module: FOREIGN,
        location: SourceLocation::new(form.file, form.line),
        inputs: form.inputs.into_iter().map(input).collect::<Vec<_>>().leak(),
        attributes: form.attributes.into_iter().map(attribute).collect::<Vec<_>>().leak(),
        outputs: form.outputs.into_iter().map(text).collect::<Vec<_>>().leak(),
        has_tuple_output: false,
        linear: form.linear.into_iter().map(|set| &*set.leak()).collect::<Vec<_>>().leak(),
        instruction: None,
        neutral: &[],
        separable: &[],
        elementwise: form.elementwise,
        broadcasts: form.elementwise,
        shape_depends_on_data: false,
        only_watches: false,
        has_meaning: form.has_meaning,
        effects: false,
        side_effect_backprop: false,
        adds_to_output: false,
        row_sparse_dout: false,
        sparse_inputs: false,
        collective: false,
        batch: None,
        holds_payload: false,
        from_attributes: Instance::of,
        extras: Extras {
            composition: |this, inputs| bound_primitive::<Instance>(this).traced("composed", &[inputs]),
            tangents: |this, inputs, tangents| {
                bound_primitive::<Instance>(this).traced("tangents", &[inputs, tangents])
            },
            ..Extras::NONE
        },
    }));
    let entry = (declaration, &*Box::leak(Box::new(definition)));
    DEFINITIONS.lock().unwrap_or_else(PoisonError::into_inner).insert(std::ptr::from_ref(declaration).addr(), entry);
    call::Declaration(declaration)
}

/// For a definition that has gained a tangent.
#[pyfunction]
pub fn forget_plans() {
    invalidate_plans();
}

#[derive(Clone)]
struct Instance {
    declaration: &'static Declaration,
    definition: &'static Py<PyAny>,
    attributes: Vec<AttributeValue>,
    /// The attributes as text, in which a NaN equals itself and the two zeros differ.
    key: String,
}

type Spec = (Vec<usize>, String);

fn spec(meta: &Abstract) -> Spec {
    (meta.shape().to_vec(), meta.dtype().name().into())
}

impl Instance {
    fn of(Attributes(given, declaration): &Attributes<'_>) -> Result<Box<dyn Erased>> {
        let address = std::ptr::from_ref(*declaration).addr();
        let (declaration, definition) = DEFINITIONS.lock().unwrap_or_else(PoisonError::into_inner)[&address];
        let value = |attribute: &AttributeDeclaration| {
            let found = given.iter().find(|(name, _)| *name == attribute.name());
            found
                .map(|found| found.1.clone())
                .ok_or_else(|| error!(Type, "attribute `{}` is required", attribute.name()))
        };
        let attributes = declaration.attributes().iter().map(value).collect::<Result<Vec<_>>>()?;
        Ok(Box::new(Self { declaration, definition, key: format!("{attributes:?}"), attributes }))
    }

    /// Calls a method of the definition on the attributes and one more argument.
    fn ask<A, R>(&self, method: &str, argument: A) -> Result<R>
    where
        A: for<'py> IntoPyObject<'py>,
        R: for<'a, 'py> FromPyObject<'a, 'py>,
    {
        in_python(|py| {
            let attributes = self.attributes.iter().map(|value| to_python(py, value)).collect::<PyResult<Vec<_>>>()?;
            self.definition.bind(py).call_method1(method, (attributes, argument))?.extract().map_err(Into::into)
        })
    }

    fn all<T: Clone>(&self, grouped: &Grouped<'_, T>) -> Vec<T> {
        (0..self.declaration.inputs().len()).flat_map(|input| grouped.group(input).to_vec()).collect()
    }

    /// Calls a method on nodes, unless the definition lacks the function behind it.
    fn traced(&self, method: &str, lists: &[Grouped<'_, Node>]) -> Option<Result<Vec<Node>>> {
        let nodes = lists.iter().flat_map(|list| self.all(list));
        let results: Result<Option<Vec<Value>>> = self.ask(method, nodes.map(tensor_of).map(Value).collect::<Vec<_>>());
        Some(results.transpose()?.map(|results| tensors(results).iter().map(Node::constant).collect()))
    }
}

impl Erased for Instance {
    fn declared(&self) -> &'static Declaration {
        self.declaration
    }

    fn values(&self) -> Vec<AttributeValue> {
        self.attributes.clone()
    }

    fn fingerprint(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one((std::ptr::from_ref(self.declaration), &self.key))
    }

    fn equals(&self, other: &dyn Erased) -> bool {
        let other = (other as &dyn Any).downcast_ref::<Self>();
        other.is_some_and(|other| std::ptr::eq(self.declaration, other.declaration) && self.key == other.key)
    }

    fn shared(&self) -> Arc<dyn Erased> {
        Arc::new(self.clone())
    }

    fn bound(&self, signature: Signature<'_>) -> Result<Binding> {
        let inputs = self.all(&signature.inputs);
        // Refused, they come back as `f32`.
        ensure!(!inputs.iter().any(|x| x.dtype().is_half()), Type, "takes no 16-bit floats");
        let specs: Vec<Spec> = self.ask("infer", inputs.iter().map(spec).collect::<Vec<_>>())?;
        let meta = |(shape, dtype): &Spec| {
            Ok(Abstract::new(DType::from_value(&AttributeValue::Text(dtype.clone()))?, &shape[..]))
        };
        let (outputs, this) = (specs.iter().map(meta).collect::<Result<_>>()?, self.clone());
        let run = move |inputs: Grouped<'_, &bprop::kernel::arrays::Array>| {
            let inputs: Vec<Tensor> = this.all(&inputs).into_iter().cloned().map(Tensor::from).collect();
            tensors(this.ask("run", (values(&inputs), specs.clone()))?).iter().map(array_of).collect()
        };
        Ok(Binding::arrays(&signature, outputs, false, Box::new(run)))
    }
}
