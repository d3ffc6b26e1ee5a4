//! Changes to a case that keep it JSON, and mostly keep it a case.

use std::fs;
use std::sync::LazyLock;

use fastrand::Rng;
use serde_json::{Value, json};

const INTEGERS: [i64; 10] = [0, 0, 1, -1, 2, 1 << 20, i32::MAX as i64, 1 << 32, i64::MAX, i64::MIN];
const DTYPES: [&str; 11] = ["f32", "f64", "i32", "i64", "bool", "c64", "c128", "f16", "bf16", "u8", "i8"];

/// The lines of the project's own case files.
static SEEDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/cases")).expect("the project's cases");
    let texts: Vec<String> = files.flatten().flat_map(|file| fs::read_to_string(file.path())).collect();
    texts.iter().flat_map(|text| text.lines()).map(String::from).collect()
});

/// A changed copy of the case in `text`, or of a seed.
pub fn mutated(text: &[u8], random: &mut Rng) -> String {
    let given = serde_json::from_slice(text).ok().filter(|case: &Value| case.is_object() && random.bool());
    let mut case =
        given.unwrap_or_else(|| serde_json::from_str(pick(&SEEDS, random).as_str()).expect("a seed is JSON"));
    remove(&mut case, "expect");
    // The given douts and tangents fit few of the changed programs.
    if random.u8(..4) > 0 {
        remove(&mut case, "douts");
        remove(&mut case, "tangents");
    }
    for _ in 0..random.u8(1..=3) {
        let mut places = Vec::new();
        list_places(&case, String::new(), &mut places);
        let Some(place) = random.choice(&places) else { break };
        let donor = case.pointer(pick(&places, random).as_str()).cloned().unwrap_or_default();
        if let Some(value) = case.pointer_mut(place) {
            change(value, donor, random);
        }
    }
    if case.get("tangents").is_none() && random.bool() {
        let variables = case["wrt"].as_array().into_iter().flatten().filter_map(Value::as_str);
        case["tangents"] = variables.map(|name| case["inputs"][name].clone()).collect();
    }
    case.to_string()
}

fn pick<'a, T>(all: &'a [T], random: &mut Rng) -> &'a T {
    &all[random.usize(..all.len())]
}

fn remove(object: &mut Value, key: &str) {
    object.as_object_mut().map(|entries| entries.remove(key));
}

/// Adds a JSON pointer for each part of `value`, and several for the parts whose change most often runs.
fn list_places(value: &Value, place: String, places: &mut Vec<String>) {
    let is_tensor = value.get("dtype").is_some() && value.get("data").is_some();
    let weight = if is_tensor || value.get("op").is_some() || place.contains("/attrs/") { 8 } else { 1 };
    places.extend(std::iter::repeat_n(place.clone(), if place.is_empty() { 0 } else { weight }));
    let mut visit = |key: &dyn std::fmt::Display, part| list_places(part, format!("{place}/{key}"), places);
    match value {
        Value::Object(entries) if !is_tensor => entries.iter().for_each(|(key, part)| visit(key, part)),
        Value::Array(items) => items.iter().enumerate().for_each(|(index, part)| visit(&index, part)),
        _ => {}
    }
}

fn change(value: &mut Value, donor: Value, random: &mut Rng) {
    match value {
        _ if random.u8(..16) == 0 => *value = donor,
        _ if value["data"].is_array() => change_tensor(value, random),
        _ if value["op"].is_string() => change_node(value, random),
        Value::Array(items) if !items.is_empty() => {
            let (at, other) = (random.usize(..items.len()), random.usize(..items.len()));
            match random.u8(..4) {
                0 => drop(items.remove(at)),
                1 => items.insert(at, items[other].clone()),
                2 => items.swap(at, other),
                _ => items.fill(integer(random).into()),
            }
        }
        Value::String(_) if donor.is_string() => *value = donor,
        Value::Bool(flag) => *flag = !*flag,
        Value::Number(number) if number.is_f64() => *value = element("f64", random),
        Value::Number(_) => *value = integer(random).into(),
        _ => *value = attribute(random),
    }
}

fn integer(random: &mut Rng) -> i64 {
    if random.bool() { random.i64(-4..8) } else { *pick(&INTEGERS, random) }
}

fn element(dtype: &str, random: &mut Rng) -> Value {
    match dtype {
        "bool" => random.bool().into(),
        "i32" => integer(random).clamp(i32::MIN.into(), i32::MAX.into()).into(),
        "i64" => integer(random).into(),
        "u8" | "i8" => integer(random).clamp(0, 127).into(),
        "c64" | "c128" => json!([element("f32", random), element("f32", random)]),
        _ => pick(&[json!("nan"), json!("inf"), json!("-inf"), json!(0), json!(-1), json!(3e38), json!(1e-38)], random)
            .clone(),
    }
}

fn attribute(random: &mut Rng) -> Value {
    match random.u8(..6) {
        0 => element(pick::<&str>(&DTYPES, random), random),
        1 => json!(pick(&DTYPES, random)),
        2 | 3 => integer(random).into(),
        _ => (0..random.u8(..5)).map(|_| integer(random)).collect(),
    }
}

/// Another dtype, shape or element, with data that still fits.
fn change_tensor(tensor: &mut Value, random: &mut Rng) {
    let mut shape: Vec<u64> = serde_json::from_value(tensor["shape"].take()).unwrap_or_default();
    let mut data: Vec<Value> = serde_json::from_value(tensor["data"].take()).unwrap_or_default();
    let axis = random.usize(..shape.len().max(1));
    match random.u8(..8) {
        0 => (tensor["dtype"], data) = (json!(pick(&DTYPES, random)), vec![json!(1), json!(0)]),
        1 => shape.insert(axis, random.u64(..3)),
        2 if axis < shape.len() => drop(shape.remove(axis)),
        3 | 4 if axis < shape.len() => shape[axis] = random.u64(..6).saturating_sub(1),
        5 if axis + 1 < shape.len() => (shape[axis], shape[axis + 1]) = (0, integer(random).unsigned_abs()),
        _ => data.insert(random.usize(..=data.len()), element(tensor["dtype"].as_str().unwrap_or_default(), random)),
    }
    let size = shape.iter().fold(1, |size: u64, &extent| size.saturating_mul(extent)).min(512);
    data.push(json!(1));
    tensor["data"] = data.into_iter().cycle().take(size as usize).collect();
    tensor["shape"] = json!(shape);
}

/// Another primitive, or another value of one of its attributes.
fn change_node(node: &mut Value, random: &mut Rng) {
    let present = node["op"].as_str().and_then(|name| bprop::declaration(name).ok());
    if let Some(declared) = present.and_then(|primitive| random.choice(primitive.attributes()))
        && random.u8(..4) > 0
    {
        let mut attributes = node["attrs"].as_object().cloned().unwrap_or_default();
        attributes.insert(declared.name().into(), attribute(random));
        node["attrs"] = attributes.into();
    } else {
        let count = node["args"].as_array().map_or(0, Vec::len);
        let fitting = bprop::declarations().iter().filter(|primitive| primitive.inputs().len() == count);
        node["op"] = json!(random.choice(fitting.collect::<Vec<_>>()).map(|primitive| primitive.name()));
        remove(node, "attrs");
    }
}
