//! A model: loading it, and calling it.

use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Debug};
use std::io::Read;
use std::path::Path;

use bprop::__bindings::{did_you_mean, reserved};
use bprop::{DType, Error, Operand, Result, Tensor, ensure, error};
use prost::Message;
use prost::bytes::Bytes;

use crate::constants::{constant_slots, is_named_as_statistic};
use crate::graph::{Graph, Slot, Value, Values};
use crate::link::{Linked, link, true_inputs};
use crate::registry::Foreign;
use crate::save::{LARGEST_FILE, save};
use crate::wire::{malformed, rewrite};
use crate::{proto, stored, within};

type Tensors = BTreeMap<String, Tensor>;

/// An ONNX model, as a function of its parameters and its inputs that every transform takes.
///
/// ```no_run
/// use bprop::v2::{onnx, prelude::*};
/// use std::collections::BTreeMap;
///
/// let model = onnx::load("classifier.onnx")?;
/// let inputs = BTreeMap::from([("pixels".to_owned(), Tensor::zeros(DType::F32, [1, 3, 224, 224]))]);
/// let loss = |params: &_| Ok(model.call(params, &inputs)?["logits"].cross_entropy(Tensor::from([7])));
/// let gradients = grad(loss)(model.params())?;
/// model.save("tuned.onnx", &model.params().zip_tensors(&gradients, |w, dw| w - 0.01 * dw))?;
/// # Ok::<(), bprop::Error>(())
/// ```
pub struct Model {
    /// What errors call it.
    name: String,
    /// The file without the data of its tensors.
    skeleton: Bytes,
    stored: Vec<Tensor>,
    graph: Graph,
    params: Tensors,
    /// Where each of `params` is stored.
    slots: Vec<Slot>,
    inputs: Vec<String>,
    forms: Vec<Form>,
    outputs: Vec<String>,
}

/// Reads the model in a file, with its external data. The error of one with unknown operators lists them all.
pub fn load(path: impl AsRef<Path>) -> Result<Model> {
    load_with(Source::File(path.as_ref()), &HashMap::new())
}

/// [`load`] for the contents of a file that has no external data.
pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Model> {
    load_with(Source::Bytes(bytes.into()), &HashMap::new())
}

#[doc(hidden)]
#[derive(Debug)]
pub enum Source<'a> {
    File(&'a Path),
    Bytes(Vec<u8>),
}

/// `foreign` has operators for this model alone, by their full names.
pub fn load_with(source: Source<'_>, foreign: &HashMap<String, Foreign>) -> Result<Model> {
    let (path, bytes) = match source {
        Source::File(path) => (Some(path), contents(path)),
        Source::Bytes(bytes) => (None, require_small(bytes.len() as u64).map(|()| bytes)),
    };
    let name = path.map_or("the ONNX model".into(), |path| path.display().to_string());
    bytes.and_then(|bytes| Model::new(&name, bytes.into(), path, foreign)).map_err(|error| within(name, error))
}

fn require_small(length: u64) -> Result<()> {
    let advice = "a larger model keeps its weights as external data";
    ensure!(length <= LARGEST_FILE as u64, Value, "it has {length} bytes, and the format allows 2 GiB; {advice}");
    Ok(())
}

fn contents(path: &Path) -> Result<Vec<u8>> {
    let (file, length) = bprop_files::open_regular(path)?;
    require_small(length)?;
    let mut bytes = reserved(length as usize)?;
    file.take(length).read_to_end(&mut bytes).map_err(Error::caused_by)?;
    Ok(bytes)
}

impl Model {
    fn new(name: &str, file: Bytes, path: Option<&Path>, foreign: &HashMap<String, Foreign>) -> Result<Self> {
        let mut tensors = Vec::new();
        let skeleton = rewrite(file, &mut |tensor, stub| {
            stub.bytes.extend(proto::Stub { name: String::new(), position: tensors.len() as u64 }.encode_to_vec());
            tensors.push(proto::Tensor::decode(tensor).map_err(malformed)?);
            Ok(())
        });
        let skeleton = Bytes::from(skeleton?.bytes);
        let model = proto::Model::decode(skeleton.clone()).map_err(malformed)?;
        let Linked { graph, initializers, slots } = link(&model, tensors.len(), foreign)?;
        let (main, stored) = (model.graph.unwrap_or_default(), stored::read_all(tensors, path)?);

        let (is_constant, mut places) = (constant_slots(&graph, slots), BTreeMap::new());
        for (slot, name) in initializers {
            if stored[slot].dtype().is_float() && !is_constant[slot] && !is_named_as_statistic(&name) {
                // The branches of a model may each have an initialiser of one name.
                let unique = if places.contains_key(&name) { format!("{name}#{slot}") } else { name };
                ensure!(places.insert(unique, slot).is_none(), Value, "two of its initialisers have one name");
            }
        }
        let form = |input| Form::of(input).map_err(|error| within(format_args!("input `{}`", input.name), error));
        Ok(Self {
            name: name.into(),
            params: places.iter().map(|(name, &slot)| (name.clone(), stored[slot].clone())).collect(),
            slots: places.into_values().collect(),
            inputs: true_inputs(&main).map(|input| input.name.clone()).collect(),
            forms: true_inputs(&main).map(form).collect::<Result<_>>()?,
            outputs: main.outputs.iter().map(|output| output.name.clone()).collect(),
            skeleton,
            stored,
            graph,
        })
    }

    /// The float initialisers by name, but for running statistics and whatever sets a shape.
    pub fn params(&self) -> &BTreeMap<String, Tensor> {
        &self.params
    }

    /// The names of the inputs, in the order of the file.
    pub fn inputs(&self) -> &[String] {
        &self.inputs
    }

    /// The names of the outputs, in the order of the file.
    pub fn outputs(&self) -> &[String] {
        &self.outputs
    }

    /// The outputs by name. `params` has the names, dtypes and shapes of [`params`](Self::params).
    pub fn call(
        &self,
        params: &BTreeMap<String, Tensor>,
        inputs: &BTreeMap<String, Tensor>,
    ) -> Result<BTreeMap<String, Tensor>> {
        self.run(params, inputs).map_err(|error| within(&self.name, error))
    }

    /// Writes the model with these parameters, and all else as it was read. If that fails, what was at `path` stays.
    ///
    /// The weights of a model of more than 2 GiB go into a second file, whose name has `.data` added.
    pub fn save(&self, path: impl AsRef<Path>, params: &BTreeMap<String, Tensor>) -> Result<()> {
        let path = path.as_ref();
        let saved = self.stored_with(params).and_then(|stored| save(path, &self.skeleton, &stored, LARGEST_FILE));
        saved.map_err(|error| within(path.display(), error))
    }

    /// The dtype that the file gives each input.
    #[doc(hidden)]
    pub fn __input_dtypes(&self) -> Vec<Option<DType>> {
        self.forms.iter().map(|form| form.dtype).collect()
    }

    fn run(&self, params: &Tensors, inputs: &Tensors) -> Result<Tensors> {
        require_names("input", inputs, &self.inputs.iter().collect::<Vec<_>>())?;
        let admitted = |(name, form): (&String, &Form)| {
            form.admit(&inputs[name]).map_err(|error| within(format_args!("input `{name}`"), error))
        };
        let inputs = self.inputs.iter().zip(&self.forms).map(admitted).collect::<Result<_>>()?;
        let outputs = self.graph.run(inputs, &Values::new(), &self.stored_with(params)?)?;
        let named = |(name, value): (&String, Value)| {
            Ok((name.clone(), value.tensor().map_err(|error| within(format_args!("output `{name}`"), error))?))
        };
        self.outputs.iter().zip(outputs).map(named).collect()
    }

    fn stored_with(&self, params: &Tensors) -> Result<Vec<Tensor>> {
        require_names("parameter", params, &self.params.keys().collect::<Vec<_>>())?;
        let mut stored = self.stored.clone();
        for ((name, tensor), &slot) in params.iter().zip(&self.slots) {
            let found = tensor.meta().map_err(|error| within(format_args!("parameter `{name}`"), error))?;
            let own = stored[slot].meta()?;
            ensure!(found == own, Value, "the parameter `{name}` must be {own}, not {found}");
            stored[slot] = tensor.clone();
        }
        Ok(stored)
    }
}

impl Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {:?} -> {:?}, with {} parameters", self.name, self.inputs, self.outputs, self.params.len())
    }
}

/// `own` has no name twice.
fn require_names(what: &str, given: &Tensors, own: &[&String]) -> Result<()> {
    let missing: Vec<&str> = own.iter().filter(|name| !given.contains_key(**name)).map(|name| name.as_str()).collect();
    if given.len() + missing.len() > own.len() {
        let known: std::collections::HashSet<_> = own.iter().copied().collect();
        let unknown = given.keys().find(|name| !known.contains(name)).map_or("", String::as_str);
        return Err(error!(Value, "it has no {what} `{unknown}`{}", did_you_mean(unknown, missing)));
    }
    missing.first().map_or(Ok(()), |name| Err(error!(Value, "the {what} `{name}` is missing")))
}

/// What the file says of an input. An extent that it leaves open is `None`.
struct Form {
    dtype: Option<DType>,
    shape: Option<Vec<Option<usize>>>,
}

impl Form {
    fn of(input: &proto::ValueInfo) -> Result<Self> {
        let Some(kind) = &input.kind else { return Ok(Self { dtype: None, shape: None }) };
        let tensor = kind.tensor.as_ref().ok_or_else(|| error!(Type, "only tensors are supported as inputs"))?;
        let extent = |axis: &proto::Axis| usize::try_from(axis.extent).ok().filter(|&extent| extent > 0);
        Ok(Self {
            dtype: (tensor.dtype != 0).then(|| stored::dtype(tensor.dtype.into())).transpose()?,
            shape: tensor.shape.as_ref().map(|shape| shape.axes.iter().map(extent).collect()),
        })
    }

    /// An exporter writes fixed extents into the graph, where others would give wrong results as often as errors.
    fn admit(&self, input: &Tensor) -> Result<Value> {
        let meta = input.meta()?;
        let dtype = self.dtype.unwrap_or(meta.dtype());
        ensure!(dtype == meta.dtype(), Type, "it must hold {dtype}, and is {meta}");
        if let Some(shape) = &self.shape {
            let fits = |(own, given): (&Option<usize>, &usize)| own.is_none_or(|own| own == *given);
            let shown = || Vec::from_iter(shape.iter().map(|own| own.map_or("?".into(), |own| own.to_string())));
            let all_fit = shape.len() == meta.rank() && shape.iter().zip(meta.shape().iter()).all(fits);
            ensure!(all_fit, Value, "it must have shape [{}], and is {meta}", shown().join(", "));
        }
        Ok(Value::Tensor(input.clone()))
    }
}
