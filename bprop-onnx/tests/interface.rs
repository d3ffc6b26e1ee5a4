//! The interface in Rust. The Python package's tests have the operators and the bad files, since they can write ONNX.

use std::collections::BTreeMap;

use bprop::v2::onnx::{self, Model};
use bprop::v2::prelude::*;

type Tensors = BTreeMap<String, Tensor>;

onnx::operators! {
    "my.Power" [constants(1)] => |call| Ok(call.input(0)?.pow(call.setting::<f64>(1, "exponent")?)),
    "Softsign" => |call| Ok(call.input(0)? * call.attribute_or("factor", 10.0)?),
    "my.Twice" => |call| call.input(0),
    "my.Twice" => |call| call.input(0),
}

/// A message of fields that have a length.
fn message(fields: &[(u8, &[u8])]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (tag, contents) in fields {
        prost::encode_length_delimiter(usize::from(tag << 3 | 2), &mut bytes).unwrap();
        prost::encode_length_delimiter(contents.len(), &mut bytes).unwrap();
        bytes.extend(*contents);
    }
    bytes
}

/// `y = last(w x, e)`, where the initialisers `w` and `e` are 2 and 3.
fn file(domain: &str, last: &str) -> Vec<u8> {
    let scalar = |name, value: f64| [&[2 << 3, 11][..], &message(&[(8, name), (9, &value.to_le_bytes())])].concat();
    let opset = |domain| [&message(&[(1, domain)])[..], &[2 << 3, 18]].concat();
    let graph = message(&[
        (1, &message(&[(1, b"w"), (1, b"x"), (2, b"p"), (4, b"Mul")])),
        (1, &message(&[(1, b"p"), (1, b"e"), (2, b"y"), (4, last.as_bytes()), (7, domain.as_bytes())])),
        (5, &scalar(b"w", 2.0)),
        (5, &scalar(b"e", 3.0)),
        (11, &message(&[(1, b"x")])),
        (12, &message(&[(1, b"y")])),
    ]);
    message(&[(7, &graph), (8, &opset(b"")), (8, &opset(b"my"))])
}

fn y(model: &Model, params: &Tensors, x: &Tensor) -> Result<Tensor> {
    Ok(model.call(params, &[("x".into(), x.clone())].into())?["y"].clone())
}

#[test]
fn a_users_operator_serves_every_transform() -> Result<()> {
    let model = onnx::from_bytes(file("my", "Power"))?;
    assert_eq!((model.inputs(), model.outputs()), (&["x".to_owned()][..], &["y".to_owned()][..]));
    assert!(model.params().keys().eq(["w"]));
    let slope = |x: &Tensor| Ok(grad(|params: &Tensors| y(&model, params, x))(model.params())?["w"].clone());
    let xs = Tensor::from([1.0, 2.0]);
    assert_eq!(vmap(slope)(&xs)?.to_vec::<f64>()?, [12.0, 96.0]);
    assert_eq!(jit(vmap(grad(slope)))(&xs)?.to_vec::<f64>()?, [36.0, 144.0]);
    Ok(())
}

#[test]
fn a_users_operator_replaces_a_built_in_one_but_not_anothers() -> Result<()> {
    let model = onnx::from_bytes(file("", "Softsign"))?;
    assert_eq!(y(&model, model.params(), &Tensor::scalar(1.0))?.item::<f64>()?, 20.0);
    let message = onnx::from_bytes(file("my", "Twice")).unwrap_err().to_string();
    assert!(message.contains("my.Twice is registered twice"), "{message}");
    Ok(())
}

#[test]
fn a_saved_model_loads_with_its_new_weights() -> Result<()> {
    let (model, folder) = (onnx::from_bytes(file("", "Add"))?, tempfile::tempdir().unwrap());
    let path = folder.path().join("model.onnx");
    model.save(&path, &model.params().map_tensors(|w| 10.0 * w))?;
    let saved = onnx::load(&path)?;
    assert_eq!(y(&saved, saved.params(), &Tensor::scalar(1.0))?.item::<f64>()?, 50.0);
    Ok(())
}
