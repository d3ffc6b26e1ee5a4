//! Loads each input as an ONNX model, runs it in both engines, differentiates it and saves it. Any panic is a finding.

#![no_main]

use std::collections::BTreeMap;
use std::sync::LazyLock;

use bprop::v2::onnx::{self, Model};
use bprop::v2::prelude::*;
use fastrand::Rng;
use libfuzzer_sys::{fuzz_crossover, fuzz_mutator, fuzz_target, fuzzer_mutate};
use prost::{decode_length_delimiter as read_number, encode_length_delimiter as write_number};

const NUMBERS: [i64; 14] = [-3, -2, -1, 0, 1, 2, 3, 4, 7, 10, 1 << 31, 1 << 62, i64::MAX, i64::MIN];

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| {
    bprop::limits::set_tensor_bytes(16384);
    bprop::limits::set_call_depth(64);
    bprop::set_threads(1);
    tempfile::tempdir().expect("a temporary folder")
});

fn total(model: &Model, params: &BTreeMap<String, Tensor>) -> Result<Tensor> {
    let outputs = model.call(params, &BTreeMap::new())?;
    Ok(outputs.values().fold(Tensor::scalar(0.0), |total, y| total + y.cast(DType::F64).sum()))
}

fuzz_target!(|bytes: &[u8]| {
    let path = FOLDER.path().join("model.onnx");
    let Ok(model) = onnx::from_bytes(bytes) else { return };
    let gradient = grad(|params: &_| total(&model, params));
    _ = jit(&gradient)(model.params());
    if gradient(model.params()).is_ok() && bytes.len().is_multiple_of(16) {
        model.save(&path, model.params()).expect("a model saves");
        assert!(onnx::load(&path).expect("a saved model loads").params().keys().eq(model.params().keys()));
    }
});

/// A field of a message, which is read without a schema.
#[derive(Clone)]
struct Field {
    key: usize,
    /// The value of a number, and the contents of anything else.
    bytes: Vec<u8>,
}

fn fields(mut message: &[u8]) -> Option<Vec<Field>> {
    let mut all = Vec::new();
    while !message.is_empty() {
        let key = read_number(&mut message).ok().filter(|key| (8..256).contains(key))?;
        let length = match key & 7 {
            0 => message.iter().position(|byte| *byte < 128)? + 1,
            2 => read_number(&mut message).ok()?,
            5 => 4,
            _ => return None,
        };
        all.push(Field { key, bytes: message.split_off(..length)?.into() });
    }
    Some(all)
}

fn encoded(fields: &[Field]) -> Vec<u8> {
    let mut message = Vec::new();
    for Field { key, bytes } in fields {
        [*key, bytes.len()][..1 + usize::from(key & 7 == 2)].iter().for_each(|&n| _ = write_number(n, &mut message));
        message.extend(bytes);
    }
    message
}

/// Changes one field at some depth, perhaps into the like field of `other`, and keeps the lengths around it right.
fn mutated(message: &[u8], other: &[u8], random: &mut Rng) -> Option<Vec<u8>> {
    let mut all = fields(message).filter(|all| !all.is_empty())?;
    let longer = |a: usize, b: usize| if all[a].bytes.len() > all[b].bytes.len() { a } else { b };
    let at = longer(random.usize(..all.len()), random.usize(..all.len()));
    let others = fields(other).unwrap_or_default();
    let like = random.choice(Vec::from_iter(others.iter().filter(|field| field.key == all[at].key)));
    let (number, field) = (NUMBERS[random.usize(..NUMBERS.len())], &mut all[at]);
    match (random.u8(..16), field.key & 7) {
        (0, _) => drop(all.remove(at)),
        (1, _) => all.insert(at, random.choice(others)?),
        (2, _) => *field = like?.clone(),
        (_, 0) => (field.bytes.clear(), write_number(number as usize, &mut field.bytes).ok()?).1,
        _ if let Some(inner) = mutated(&field.bytes, like.map_or(&[], |like| &like.bytes), random) => {
            field.bytes = inner
        }
        _ if field.bytes.len().is_multiple_of(8) && random.bool() => {
            *random.choice(field.bytes.as_chunks_mut().0)? = number.to_le_bytes();
        }
        _ => *field = like?.clone(),
    }
    Some(encoded(&all))
}

fn written(bytes: Option<Vec<u8>>, room: &mut [u8]) -> Option<usize> {
    bytes.and_then(|bytes| room.get_mut(..bytes.len()).map(|room| (room.copy_from_slice(&bytes), bytes.len()).1))
}

fuzz_mutator!(|data: &mut [u8], size: usize, room: usize, seed: u32| {
    let mut random = Rng::with_seed(seed.into());
    let changed = (random.u8(..8) > 0).then(|| mutated(&data[..size], &data[..size], &mut random)).flatten();
    written(changed, &mut data[..room]).unwrap_or_else(|| fuzzer_mutate(data, size, room))
});

fuzz_crossover!(|model: &[u8], other: &[u8], out: &mut [u8], seed: u32| {
    written(mutated(model, other, &mut Rng::with_seed(seed.into())), out).unwrap_or(0)
});
