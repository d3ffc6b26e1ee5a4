//! Every primitive, on arbitrary shapes, dtypes, layouts and attributes, gives a result or an error that names it.
//!
//! Calls start from the reference cases, or from nothing, and are then damaged at random. This program lowers the
//! process's limit on a tensor's size. `ROUNDS` multiplies the number of calls.

use std::collections::BTreeMap;

use bprop::prelude::*;
use bprop::v2::DTypeExt;
use bprop::{Argument, Arity, AttributeValue, Declaration, DynPrimitive};
use fastrand::Rng;
use serde_json::{Value, json};

#[path = "suite/json_attribute.rs"]
mod json_attribute;
use json_attribute::attribute;

const DTYPES: [DType; 11] = {
    use DType::*;
    [F32, F64, I32, I64, Bool, C64, C128, F16, BF16, U8, I8]
};
const INTEGERS: [i64; 14] = [0, 0, 1, 1, 2, 3, 5, -1, -2, -7, 1 << 31, 1 << 40, i64::MAX, i64::MIN];
const FLOATS: [f64; 8] = [0.0, 0.5, 1.0, -1.0, 3.0, 1e300, f64::INFINITY, f64::NAN];

#[derive(Clone, Debug)]
struct Input {
    dtype: DType,
    shape: Vec<usize>,
    /// Repeated to fill the shape.
    values: Vec<f64>,
}

#[derive(Clone, Debug, Default)]
struct Call {
    attributes: BTreeMap<String, AttributeValue>,
    inputs: Vec<Vec<Input>>,
}

/// The reference cases of one node, by primitive.
fn reference_calls() -> BTreeMap<String, Vec<Call>> {
    let mut calls = BTreeMap::<_, Vec<_>>::new();
    let families = "activation binary complex conv index layers linalg loss norm reduce segment select shape solvers \
                    special spectral unary";
    let read =
        |family| std::fs::read_to_string(format!("{}/tests/cases/{family}.jsonl", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let texts: Vec<String> = families.split(' ').map(read).collect();
    for case in texts.iter().flat_map(|text| text.lines()).map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let [node] = &case["nodes"].as_array().unwrap()[..] else { continue };
        let input = |name: &Value| {
            let tensor = &case["inputs"][name.as_str()?];
            let number = |value: &Value| {
                value.as_f64().or(value[0].as_f64()).or(value.as_bool().map(f64::from)).unwrap_or(f64::NAN)
            };
            Some(Input {
                dtype: DTYPES.into_iter().find(|dtype| tensor["dtype"] == dtype.name())?,
                shape: serde_json::from_value(tensor["shape"].clone()).ok()?,
                values: tensor["data"].as_array()?.iter().map(number).chain([1.0]).collect(),
            })
        };
        let group = |argument: &Value| {
            argument.as_array().map_or(std::slice::from_ref(argument), Vec::as_slice).iter().filter_map(input).collect()
        };
        let attributes =
            node["attrs"].as_object().into_iter().flatten().map(|(name, value)| (name.clone(), attribute(value)));
        let call = Call {
            attributes: attributes.collect(),
            inputs: node["args"].as_array().unwrap().iter().map(group).collect(),
        };
        calls.entry(node["op"].as_str().unwrap().to_owned()).or_default().push(call);
    }
    calls
}

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

fn any_shape(rng: &mut Rng) -> Vec<usize> {
    (0..rng.usize(..=5)).map(|_| pick(rng, &[0, 1, 1, 2, 2, 2, 3])).collect()
}

/// A call with nothing to go by. Attributes are drawn until they have the right types.
fn blind_call(rng: &mut Rng, primitive: &Declaration) -> Call {
    let shape = any_shape(rng);
    let mut call = Call::default();
    for declared in primitive.inputs() {
        let dtype = if declared.is_differentiable() { DType::F64 } else { pick(rng, &DTYPES[1..5]) };
        let input = Input {
            dtype,
            shape: if rng.u8(..4) == 0 { any_shape(rng) } else { shape.clone() },
            values: vec![1.0, 0.0],
        };
        call.inputs.push(vec![input; if declared.arity() == Arity::One { 1 } else { rng.usize(..=1) }]);
    }
    for _ in 0..60 {
        let Err(error) = call.instantiate(primitive) else { break };
        let (message, small) = (error.to_string(), rng.usize(..4));
        let Some(name) = message.split('`').nth(1) else { break };
        let named = message.split('"').skip(1).step_by(2).next().unwrap_or("f32");
        let drawn = [
            json!(small),
            json!(rng.bool()),
            json!(named),
            json!(shape),
            json!(any_shape(rng)),
            json!(vec![[small, 1]; shape.len()]),
        ];
        call.attributes.insert(name.into(), attribute(&pick(rng, &drawn)));
    }
    call
}

fn damage_attribute(rng: &mut Rng, value: &mut AttributeValue) {
    match value {
        AttributeValue::Bool(flag) => *flag = !*flag,
        AttributeValue::Float(float) => *float = pick(rng, &FLOATS),
        AttributeValue::List(items) if !items.is_empty() && rng.u8(..4) > 0 => {
            let at = rng.usize(..items.len());
            damage_attribute(rng, &mut items[at]);
        }
        AttributeValue::List(items) => items.resize(rng.usize(..6), AttributeValue::Int(pick(rng, &INTEGERS))),
        AttributeValue::Int(_) | AttributeValue::Null => *value = AttributeValue::Int(pick(rng, &INTEGERS)),
        _ => {}
    }
}

impl Call {
    fn instantiate(&self, primitive: &Declaration) -> Result<DynPrimitive> {
        let attributes: Vec<_> = self.attributes.iter().map(|(name, value)| (name.as_str(), value.clone())).collect();
        DynPrimitive::new(primitive.name(), &attributes)
    }

    fn damage(&mut self, rng: &mut Rng, primitive: &Declaration) {
        if !primitive.attributes().is_empty() && rng.u8(..5) < 2 {
            let declared = &primitive.attributes()[rng.usize(..primitive.attributes().len())];
            let default = || declared.default().unwrap_or(AttributeValue::Null);
            return damage_attribute(rng, self.attributes.entry(declared.name().into()).or_insert_with(default));
        }
        let mut inputs: Vec<&mut Input> = self.inputs.iter_mut().flatten().collect();
        let (Some(at), extent) = (rng.choice(0..inputs.len()), pick(rng, &[0, 0, 1, 4])) else { return };
        let old = rng.choice(inputs[at].shape.clone());
        match rng.u8(..8) {
            0 if rng.bool() => inputs[at].dtype = pick(rng, &DTYPES),
            0 => {
                let (old, new) = (inputs[at].dtype, pick(rng, &DTYPES));
                inputs.iter_mut().filter(|input| input.dtype == old).for_each(|input| input.dtype = new);
            }
            1 => inputs[at].shape = any_shape(rng),
            2 => inputs[at].shape.iter_mut().filter(|own| Some(**own) == old).take(1).for_each(|own| *own = extent),
            3 => inputs[at].values[0] = pick(rng, &[-1.0, -9.0, 9.0, 3e9, -1e19, f64::INFINITY, f64::NAN]),
            4 => inputs.iter_mut().for_each(|input| input.shape.truncate(extent)),
            // An extent that changes everywhere keeps the call valid.
            _ => inputs
                .iter_mut()
                .flat_map(|input| &mut input.shape)
                .filter(|own| Some(**own) == old)
                .for_each(|own| *own = extent),
        }
    }

    /// The outputs, and the gradients of the float inputs.
    fn run(&self, primitive: &Declaration, tensors: &[Vec<Tensor>]) -> Result<(Vec<Tensor>, Vec<Tensor>)> {
        let is_float = |tensor: &&Tensor| tensor.dtype().is_differentiable();
        let apply = |floats: &Vec<Tensor>| {
            let mut floats = floats.iter();
            let mut merged =
                |tensor: &Tensor| if is_float(&tensor) { floats.next().unwrap().clone() } else { tensor.clone() };
            let arguments: Vec<_> =
                tensors.iter().map(|group| Argument::Tuple(group.iter().map(&mut merged).collect())).collect();
            let outputs = Vec::from(self.instantiate(primitive)?.call::<Tensor>(&arguments)?);
            Ok(outputs.map_tensors(stored_values))
        };
        let (outputs, pullback) = vjp(apply, &tensors.iter().flatten().filter(is_float).cloned().collect())?;
        Ok((outputs.clone(), pullback.apply_once(&outputs.map_tensors(|output| output.ones_like()))?))
    }
}

impl Input {
    /// The tensor, contiguous or as a view with its axes stored in reverse.
    fn tensor(&self, is_strided: bool) -> Tensor {
        let values = self.values.iter().copied().cycle().take(self.shape.iter().product()).collect();
        let tensor = Tensor::from_vec(&self.shape, values);
        let reversed: Vec<usize> = (0..self.shape.len()).rev().collect();
        if is_strided {
            tensor.transpose(&reversed).cast(self.dtype).transpose(&reversed)
        } else {
            tensor.cast(self.dtype)
        }
    }
}

/// What a sparse tensor stores, and any other tensor itself.
fn stored_values(tensor: &Tensor) -> Tensor {
    match tensor.meta().ok().and_then(|meta| meta.sparse_format()) {
        Some(bprop::SparseFormat::Csr) => tensor.csr_values(),
        Some(bprop::SparseFormat::Coo) => tensor.coo_values(),
        Some(_) => tensor.row_values().stop_gradient(),
        None => tensor.clone(),
    }
}

fn fault(primitive: &Declaration, call: &Call) -> Option<String> {
    let tensors = |is_strided| -> Vec<Vec<Tensor>> {
        call.inputs.iter().map(|group| group.iter().map(|input| input.tensor(is_strided)).collect()).collect()
    };
    let plain = match call.run(primitive, &tensors(false)) {
        Ok(results) => results,
        Err(error) => {
            let is_clean = error.primitive() == Some(primitive.name()) && !error.to_string().contains("panicked");
            let is_rule_fault =
                ["in the rule", "in the backward pass"].iter().any(|part| error.to_string().contains(part));
            let is_stated = ["exceeds the limit", "has no gradient", "singular"]
                .iter()
                .any(|cause| error.to_string().contains(cause));
            return (!is_clean || (is_rule_fault && !is_stated)).then(|| error.to_string());
        }
    };
    let numbers = |results: &(Vec<Tensor>, Vec<Tensor>)| -> Vec<f64> {
        let all = results.tensors().into_iter().flat_map(|tensor| tensor.cast(DType::C128).to_vec().unwrap());
        all.flat_map(|z: bprop::v2::num_complex::Complex64| [z.re, z.im]).collect()
    };
    // A compiled program may keep a 16-bit float wide between two calls.
    let tolerance = if plain.tensors().iter().any(|tensor| tensor.dtype().is_half()) { 1.0 / 32.0 } else { 1e-3 };
    let differs = |(a, b): &(f64, f64)| a.is_finite() && b.is_finite() && (a - b).abs() > tolerance * a.abs().max(1.0);
    match jit(|tensors: &Vec<Vec<Tensor>>| call.run(primitive, tensors))(&tensors(true)) {
        Ok(other) => numbers(&plain)
            .into_iter()
            .zip(numbers(&other))
            .find(differs)
            .map(|pair| format!("strided and compiled: {pair:?}")),
        Err(error) => Some(format!("strided and compiled: {error}")),
    }
}

#[test]
fn no_call_panics_and_layout_and_engine_change_nothing() {
    bprop::limits::set_tensor_bytes(1 << 16);
    let rounds: u64 = std::env::var("ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let (references, mut faults) = (reference_calls(), Vec::new());
    for primitive in bprop::declarations().iter().filter(|primitive| primitive.name() != "Print") {
        let draw = |seed| {
            let rng = &mut Rng::with_seed(seed);
            let mut call = references
                .get(primitive.name())
                .map_or_else(|| blind_call(&mut rng.clone(), primitive), |calls| pick(&mut rng.clone(), calls));
            (0..rng.usize(..=3)).for_each(|_| call.damage(rng, primitive));
            call
        };
        let count = if primitive.attributes().is_empty() && primitive.inputs().len() == 1 { 15 } else { 60 };
        let found = (0..count * rounds)
            .map(draw)
            .filter_map(|call| Some(format!("{}: {}\n  {call:?}", primitive.name(), fault(primitive, &call)?)));
        faults.extend(found.take(2));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
