//! Sizes at the edge: none, too many, and not as many as promised.

use bprop::ErrorKind::{Type, Value};
use bprop::inspect::RuleQuery;
use bprop::prelude::*;

use crate::support::*;

#[test]
fn a_constructor_refuses_a_shape_that_is_too_large() {
    for shape in [[1 << 40, 1, 1], [usize::MAX, 2, 1], [1 << 32, 1 << 32, 1], [0, 1 << 40, 1 << 40]] {
        let made = [
            Tensor::from_vec(shape, Vec::<f32>::new()),
            Tensor::zeros(DType::Bool, shape),
            Tensor::ones(DType::I64, shape),
            Tensor::full(DType::F64, shape, 2.0),
        ];
        made.iter().for_each(|tensor| assert_refused(tensor.meta(), Value, &["limit", file!()]));
    }
}

#[test]
fn data_must_fit_on_the_way_in_and_out() {
    assert_refused(Tensor::from_vec([2, 2], vec![1.0; 3]).meta(), Value, &["3 values", "[2, 2]", file!()]);
    assert_refused(Tensor::from([1.0, 2.0]).item::<f64>(), Value, &["f64[2]"]);
    assert_refused(Tensor::from([1.0, 2.0]).to_vec::<f32>(), Type, &["f64", "f32"]);
}

#[test]
fn a_query_with_any_shapes_is_explained_or_refused() {
    let shapes: [&[usize]; 5] = [&[], &[0], &[2, 0, 3], &[usize::MAX, usize::MAX], &[0, 1 << 40, 1 << 40]];
    for primitive in bprop::declarations() {
        for shape in shapes {
            let query = RuleQuery::new(primitive.name()).unwrap().shapes(vec![shape; primitive.inputs().len()]);
            let text = query.explain().unwrap_or_else(|error| error.to_string());
            assert!(text.contains(primitive.name()) && !text.contains("panicked"), "{shape:?}: {text}");
        }
    }
}

#[test]
fn a_mean_of_nothing_has_a_derivative_of_zero() {
    let empty = Tensor::from_vec([2, 0], Vec::<f64>::new());
    let means = |x: &Tensor| (x.mean(), x.mean_over(1), x.std_mean().1);
    assert_gives(|x| Ok(jvp(means, x, x)?.1), &empty, &[0.0; 4]);
}

#[test]
fn a_step_has_a_gradient_of_zero_that_an_override_can_replace() {
    type Step = fn(&Tensor) -> Tensor;
    let steps: [(&str, Step); 6] = [
        ("Floor", Tensor::floor),
        ("Ceil", Tensor::ceil),
        ("Trunc", Tensor::trunc),
        ("Round", Tensor::round),
        ("Sign", Tensor::sign),
        ("FloorDiv", |x| x.floor_div(2.0)),
    ];
    for (name, step) in steps {
        let slopes = |x: &Tensor| Ok((grad(step)(x)?, jvp(step, x, &scalar(1.0))?.1));
        assert_gives(slopes, &scalar(0.3), &[0.0, 0.0]);
        let through =
            bprop::BpropHandle::new(name, |ib| Ok(ib.inputs().iter().map(|_| ib.douts()[0].into()).collect()));
        bprop::with_override(&through, || assert_gives(slopes, &scalar(0.3), &[1.0, 1.0]));
    }
}
