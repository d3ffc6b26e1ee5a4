//! Forward passes without a kernel: `element`, `compose` and `view`, and the functions that stand beside them.

use bprop::ErrorKind;
use bprop::prelude::*;

use crate::{assert_error, failure, gradient, values};

#[primitive(inputs(x, y, keep), no_grad(keep), linear(x), linear(y))]
struct MaskedProduct;

#[forward]
impl MaskedProduct {
    fn element<T: Number>(x: T, y: T, keep: bool) -> T {
        if keep { x.times(y) } else { T::ZERO }
    }
}

#[bprop("MaskedProduct")]
fn masked_product(x: Node, y: Node, keep: Node, dout: Node) -> Grads {
    Grads { x: dout.masked_product(y, keep), y: dout.masked_product(x, keep) }
}

#[test]
fn an_element_function_broadcasts_and_its_gradients_are_summed_back() -> Result<()> {
    let inputs = (Tensor::from_vec([2, 1], vec![1.0, 2.0]), Tensor::from([10.0, 20.0, 30.0]));
    let keep = Tensor::from([true, false, true]);
    assert_eq!(values(&inputs.0.masked_product(&inputs.1, &keep)), [10.0, 0.0, 30.0, 20.0, 0.0, 60.0]);
    let (dx, dy) = gradient(|(x, y)| x.masked_product(y, &keep), &inputs);
    assert_eq!((values(&dx), values(&dy)), (vec![40.0, 40.0], vec![3.0, 0.0, 3.0]));
    bprop::check(MaskedProduct)
}

#[test]
fn the_bound_decides_the_dtypes() -> Result<()> {
    let (integers, floats, keep) = (Tensor::from([3i32]), Tensor::from([3f32]), Tensor::from([true]));
    assert_eq!(integers.masked_product(&integers, &keep).to_vec::<i32>()?, [9]);
    let refused = |result, text| assert_error(&failure(result), ErrorKind::Type, "MaskedProduct", text);
    refused(keep.masked_product(&keep, &keep), "takes f32, f64, i32 or i64, not bool");
    refused(integers.masked_product(&floats, &keep), "their dtypes must be the same");
    refused(floats.masked_product(&floats, &floats), "`keep` must be bool");
    Ok(())
}

#[primitive(inputs(x), no_grad(x))]
struct IsAboveZero {
    dtype: DType,
}

#[forward]
impl IsAboveZero {
    fn element<T, U: Element>(x: T) -> U
    where
        T: Real,
    {
        (x > T::ZERO).cast()
    }

    fn output_dtype(&self) -> DType {
        self.dtype
    }
}

#[test]
fn an_attribute_can_choose_the_output_dtype() -> Result<()> {
    let x = Tensor::from([-1.0, 2.0]);
    assert_eq!(x.is_above_zero(DType::I64).to_vec::<i64>()?, [0, 1]);
    assert_eq!(x.is_above_zero(DType::Bool).to_vec::<bool>()?, [false, true]);
    Ok(())
}

#[primitive(inputs(x, w, b?))]
struct ScaleAndShift;

#[forward]
impl ScaleAndShift {
    fn validate(x: &Abstract, w: &Abstract, _b: Option<&Abstract>) -> Result<()> {
        ensure!(x.shape() == w.shape(), Value, "{w} does not fit {x}");
        Ok(())
    }

    fn compose(x: Node, w: Node, b: Option<Node>) -> Node {
        b.map_or(x * w, |b| x * w + b)
    }

    fn samples() -> Vec<Sample> {
        let floats = || Sample::floats([3]);
        vec![Sample::new(Self, (floats(), floats())), Sample::new(Self, (floats(), floats(), Sample::floats([])))]
    }
}

#[bprop("ScaleAndShift")]
fn scale_and_shift(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

#[test]
fn a_composition_takes_an_optional_input() -> Result<()> {
    let (x, w) = (Tensor::from([1.0, 2.0]), Tensor::from([3.0, 4.0]));
    assert_eq!(values(&ScaleAndShift.call((&x, &w))), [3.0, 8.0]);
    assert_eq!(values(&gradient(|b| x.scale_and_shift(&w, b), &Tensor::scalar(1.0))), [2.0]);
    bprop::check(ScaleAndShift)
}

#[test]
fn validate_refuses_what_the_forward_pass_would_take() {
    let result = Tensor::from([1.0, 2.0]).scale_and_shift(3.0, 0.0);
    assert_error(&failure(result), ErrorKind::Value, "ScaleAndShift", "does not fit");
}

#[primitive(inputs(x), outputs(rows..), linear(x))]
struct EachRow;

#[forward]
impl EachRow {
    fn view(x: View) -> Result<Vec<View>> {
        (0..x.shape()[x.shape().axis(0)?]).map(|row| x.slice(0, row, 1, 1)).collect()
    }
}

#[bprop("EachRow")]
fn each_row(dout: Many<Node>) -> Grads {
    Grads { x: Concat { axis: 0 }.call(dout) }
}

#[test]
fn views_share_their_input_and_an_unused_one_has_a_zero_gradient() -> Result<()> {
    let x = Tensor::from_vec([3, 2], vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    let address = |tensor: &Tensor| tensor.as_ndarray::<f64, bprop::ndarray::Ix2>().map(|view| view.as_ptr());
    assert_eq!(address(&x.each_row()[1])?, address(&x)?.wrapping_add(2));
    assert_eq!(values(&gradient(|x| &x.each_row()[1] * 2.0, &x)), [0.0, 0.0, 2.0, 2.0, 0.0, 0.0]);
    Ok(())
}

/// The identity, whose gradient is at most 1.
#[primitive(inputs(x))]
struct CapGradient;

#[forward]
impl CapGradient {
    fn compose(x: Node) -> Node {
        x
    }

    fn tangent(_x: Node, dx: Node) -> Node {
        dx
    }
}

#[bprop("CapGradient")]
fn cap_gradient(dout: Node) -> Grads {
    Grads { x: dout.less(1.0).select(dout, 1.0) }
}

#[test]
fn tangent_serves_a_rule_that_is_not_linear() -> Result<()> {
    let (f, x) = (|x: &Tensor| x.cap_gradient() * 5.0, Tensor::scalar(2.0));
    assert_eq!(values(&gradient(f, &x)), [1.0]);
    assert_eq!(values(&jvp(f, &x, &Tensor::scalar(3.0))?.1), [15.0]);
    Ok(())
}
