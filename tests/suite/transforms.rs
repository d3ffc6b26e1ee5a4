//! Derivatives of functions over trees, nested in every way.

use std::collections::{BTreeMap, HashMap};

use bprop::ErrorKind::{General, Type, Value};
use bprop::prelude::*;
use bprop::program::compilations;

use crate::support::*;

fn slope(f: impl Fn(&Tensor) -> Result<Tensor>) -> impl Fn(&Tensor) -> Result<Tensor> {
    move |x| Ok(jvp(&f, x, &scalar(1.0))?.1)
}

#[test]
fn every_nesting_of_forward_and_reverse_agrees() {
    let f = |x: &Tensor| Ok(x.sin() * x.exp());
    let x = 0.7f64;
    let third = [2.0 * x.exp() * (x.cos() - x.sin())];
    assert_gives(grad(grad(grad(f))), &scalar(x), &third);
    assert_gives(slope(slope(slope(f))), &scalar(x), &third);
    assert_gives(grad(slope(grad(f))), &scalar(x), &third);
    assert_gives(slope(grad(slope(f))), &scalar(x), &third);
    assert_gives(grad(jit(grad(jit(grad(f))))), &scalar(x), &third);
    assert_gives(slope(jit(grad(grad(jit(f))))), &scalar(x), &third);
}

#[test]
fn nested_perturbations_are_not_confused() {
    let one = scalar(1.0);
    assert_gives(grad(|x: &Tensor| Ok(x * grad(|y: &Tensor| x + y)(&one)?)), &one, &[1.0]);
    assert_gives(grad(|x: &Tensor| Ok(x * grad(|y: &Tensor| x + y)(x)?)), &one, &[1.0]);
    assert_gives(slope(|x| Ok(x * slope(|y| Ok(x + y))(x)?)), &one, &[1.0]);
    assert_gives(grad(|x: &Tensor| Ok(x * slope(|y| Ok(x * y))(&one)?)), &scalar(3.0), &[6.0]);
}

#[test]
fn a_captured_tensor_gets_its_gradient_through_jit() {
    let f = |w: &Tensor| {
        let scaled = jit(|x: &Tensor| x * w);
        no_grad(|| scaled(&scalar(5.0)))?;
        scaled(&scalar(5.0))
    };
    assert_gives(grad(f), &scalar(2.0), &[5.0]);
    assert_gives(slope(f), &scalar(2.0), &[5.0]);
}

#[test]
fn hvp_multiplies_by_the_hessian() {
    let f = |(x, y): &(Tensor, Tensor)| x * x * y;
    assert_gives(|at| hvp(f, at, &(scalar(1.0), scalar(10.0))), &(scalar(2.0), scalar(3.0)), &[46.0, 4.0]);
}

#[test]
fn no_grad_makes_constants() {
    assert_gives(grad(|x: &Tensor| x * no_grad(|| x * x)), &scalar(3.0), &[9.0]);
    assert_gives(slope(|x| Ok(x * no_grad(|| x * x))), &scalar(3.0), &[9.0]);
    assert_gives(grad(|x: &Tensor| Ok(x * no_grad(|| grad(|y: &Tensor| y * y)(x))?)), &scalar(3.0), &[6.0]);
    assert_gives(grad(jit(|x: &Tensor| x * no_grad(|| x * x))), &scalar(3.0), &[9.0]);
}

#[derive(Tree)]
struct Model {
    layers: Vec<Layer>,
    by_name: HashMap<String, Tensor>,
}

#[derive(Tree)]
struct Layer {
    weight: Tensor,
    bias: Option<Tensor>,
    #[tree(frozen)]
    scale: Tensor,
    #[tree(skip)]
    power: usize,
}

#[test]
fn parameters_are_any_tree() {
    let layer = |bias, power| Layer { weight: scalar(2.0), bias, scale: scalar(10.0), power };
    let by_name = [("b".into(), scalar(5.0)), ("a".into(), scalar(7.0))].into();
    let model = Model { layers: vec![layer(None, 1), layer(Some(scalar(1.0)), 3)], by_name };
    let f = |model: &Model| {
        model.layers.iter().fold(&model.by_name["a"] * &model.by_name["b"], |sum, layer| {
            let term = (0..layer.power).fold(layer.scale.clone(), |product, _| product * &layer.weight);
            layer.bias.iter().fold(sum + term, |sum, bias| sum + bias)
        })
    };
    assert_gives(grad(f), &model, &[10.0, 120.0, 1.0, 5.0, 7.0]);

    let stepped = model.zip_tensors(&grad(f)(&model).unwrap(), |weight, gradient| weight - gradient);
    assert_eq!(values(&stepped.layers[1].weight), [-118.0]);
    assert_eq!((values(&stepped.layers[1].scale), stepped.layers[1].power), (vec![10.0], 3));
}

#[test]
fn data_and_auxiliary_results_are_not_differentiated() {
    let loss = |w: &Tensor, x: &Tensor| ((w * x).sum(), BTreeMap::from([("large", x.greater(1.5))]));
    let step = |(w, x): &(Tensor, Tensor)| value_and_grad_with(loss)(w, x);
    assert_gives(step, &(scalar(2.0), Tensor::from([1.0, 2.0])), &[6.0, 0.0, 1.0, 3.0]);
}

#[test]
fn misuse_is_refused() {
    assert_fails(grad(|x: &Tensor| x * 2.0), &Tensor::from([1.0, 2.0]), Value, &["one element", "f64[2]"]);
    assert_fails(grad(|n: &Tensor| n.cast(DType::F64)), &Tensor::scalar(1i32), Type, &["i32", "frozen"]);
    assert_fails(|x: &Vec<Tensor>| jvp(|x| x[0].clone(), x, &vec![]), &vec![scalar(1.0)], Value, &["structure"]);
    assert_refused(jit(|x: &Tensor| x.item::<f64>().map(scalar))(&scalar(1.0)), General, &["traced", "cond"]);
}

#[test]
fn jit_compiles_once_for_each_signature() {
    let (before, f) = (compilations(), jit(|x: &Tensor| (x * x).sum()));
    let results = [&[1.0][..], &[1.0, 2.0], &[3.0], &[3.0, 4.0]].map(|x| values(&f(&x.to_vec().into()).unwrap())[0]);
    assert_eq!((results, compilations() - before), ([1.0, 5.0, 9.0, 25.0], 2));
}

#[test]
fn threads_differentiate_independently() {
    let (shared, compiled) = (scalar(2.0), jit(grad(|x: &Tensor| x * x)));
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let (shared, compiled, x) = (&shared, &compiled, scalar(f64::from(thread)));
            scope.spawn(move || {
                for _ in 0..200 {
                    assert_eq!(values(&grad(|w: &Tensor| w * w * &x)(shared).unwrap()), [4.0 * f64::from(thread)]);
                    assert_eq!(values(&compiled(&x).unwrap()), [2.0 * f64::from(thread)]);
                }
            });
        }
    });
}

#[test]
fn ndarray_goes_in_and_comes_out_without_a_copy() {
    let array = bprop::ndarray::array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]].reversed_axes();
    let (address, expected, tensor) = (array.as_ptr(), array.clone(), Tensor::from(array));
    let view = tensor.as_ndarray::<f64, bprop::ndarray::Ix2>().unwrap();
    assert_eq!((view.as_ptr(), view), (address, expected.view()));
    assert_eq!(values(&(&tensor + 0.0)), [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
}
