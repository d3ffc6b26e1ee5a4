//! The optimisers, and safetensors files.

use bprop::ErrorKind;
use bprop::prelude::*;
use bprop::train::{Adam, Sgd};

use crate::support::*;

type Model = (Tensor, Frozen<Tensor>);

fn start() -> Model {
    (Tensor::from([1.0, -2.0]), Frozen(Tensor::scalar(3i64)))
}

/// Three steps down the sum of cubes, eagerly and compiled. The right values are those of PyTorch's optimisers.
fn assert_descends<O: Tree + Clone>(optimizer: O, step: fn(&mut O, &mut Model, &Model) -> Result<()>, to: [f64; 2]) {
    let one_step = |(model, optimizer): &(Model, O)| {
        let (mut model, mut optimizer) = (model.clone(), optimizer.clone());
        let gradients = grad(|(w, _): &Model| (w * w * w).sum())(&model)?;
        step(&mut optimizer, &mut model, &gradients).map(|()| (model, optimizer))
    };
    for step in [&one_step as &dyn Fn(&_) -> Result<(Model, O)>, &jit(one_step)] {
        let (model, _) = (0..3).fold((start(), optimizer.clone()), |state, _| step(&state).unwrap());
        assert_close(&values(&model), &to);
        assert_eq!(model.1.0.item::<i64>().unwrap(), 3);
    }
}

#[test]
fn optimizers_follow_their_formulas() {
    assert_descends(Sgd::new(0.1).with_momentum(0.9), Sgd::step, [-0.1163267, -27.3043712]);
    let adam = Adam::new(0.1).with_betas(0.8, 0.9).with_epsilon(1e-3).with_weight_decay(0.5);
    assert_descends(adam, Adam::step, [0.5805450751278838, -1.9999761449789164]);
}

#[test]
fn a_step_that_does_not_fit_changes_nothing() {
    let (mut adam, mut weights) = (Adam::new(0.5), vec![Tensor::from([1.0f32]), Tensor::from([2.0f32])]);
    let misfit = vec![Tensor::from([1.0f32]), Tensor::from([1.0f32, 1.0])];
    assert_refused(adam.step(&mut weights, &misfit), ErrorKind::Value, &["f32[1]", "f32[2]"]);
    assert_refused(adam.step(&mut weights, &Vec::new()), ErrorKind::Value, &["structure"]);
    let gradients = weights.clone();
    adam.step(&mut weights, &gradients).unwrap();
    assert!(values(&weights).iter().zip([0.5, 1.5]).all(|(found, expected)| (found - expected).abs() < 1e-6));
    assert_refused(adam.step(&mut misfit.clone(), &misfit), ErrorKind::Value, &["other parameters"]);
}

#[cfg(feature = "safetensors")]
#[test]
fn saved_tensors_come_back_and_a_failed_save_loses_nothing() {
    use bprop::train::{load, save};

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    let turned = Tensor::from_vec([2, 3], vec![1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0]).transpose([1, 0]);
    let (empty, mask) = (Tensor::zeros(DType::I32, [0, 2]), Tensor::from([true, false]));
    let named = [("größe \"1\"", &turned), ("empty", &empty), ("mask", &mask)];
    save(&path, named).unwrap();

    assert_refused(save(&path, [("a", &mask), ("a", &mask)]), ErrorKind::General, &["model.safetensors", "`a`"]);
    assert_refused(save(&path, [("sum", &(&mask + &turned))]), ErrorKind::General, &["`sum`", "Add"]);
    let loaded = load(&path).unwrap();
    assert_eq!(loaded.len(), 3);
    for (name, tensor) in named {
        assert_eq!((loaded[name].meta().unwrap(), values(&loaded[name])), (tensor.meta().unwrap(), values(tensor)));
    }
}

#[cfg(feature = "safetensors")]
#[test]
fn a_damaged_tensor_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    let file = |dtype: &str, shape: &str, offsets: &str, bytes: usize| {
        let header = format!(r#"{{"w": {{"dtype": "{dtype}", "shape": {shape}, "data_offsets": {offsets}}}}}"#);
        [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &vec![0; bytes]].concat()
    };
    let refuses = |bytes: &[u8], phrase: &str| {
        std::fs::write(&path, bytes).unwrap();
        let message = bprop::train::load(&path).unwrap_err().to_string();
        assert!(message.contains("model.safetensors") && message.contains(phrase), "{message}");
    };
    let whole = file("F32", "[2]", "[0, 8]", 8);
    (0..whole.len()).for_each(|length| refuses(&whole[..length], "not a whole safetensors file"));
    refuses(&file("F32", "[2]", "[0, 8]", 9), "9 follow");
    refuses(&file("U16", "[2]", "[0, 4]", 4), "`w` as u16");
    refuses(&file("F33", "[2]", "[0, 8]", 8), "F33");
    refuses(&file("F32", "[3]", "[0, 8]", 8), "its header");
    refuses(&file("F32", "[2]", "[8, 0]", 8), "its header");
    refuses(&file("F32", "[-2]", "[0, 8]", 8), "its header");
    refuses(&file("F32", "[4294967296, 4294967296]", "[0, 0]", 0), "overflow");
    refuses(&file("F32", "[0, 4294967296, 4294967296]", "[0, 0]", 0), "limit");
    refuses(&file("F32", "[1099511627776]", "[0, 4398046511104]", 8), "8 follow");
    refuses(&file("F32", &"[".repeat(100_000), "[0, 8]", 8), "its header");
    std::fs::remove_file(&path).unwrap();
    for path in [&*path, folder.path()] {
        assert!(bprop::train::load(path).unwrap_err().to_string().starts_with(path.to_str().unwrap()));
    }
}
