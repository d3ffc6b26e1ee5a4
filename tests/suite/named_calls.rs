//! Calls by name, and the two passes that put their inputs in order.

use bprop::Argument::{Constant, One, Tuple};
use bprop::AttributeValue::Int;
use bprop::ErrorKind::{Type, Value};
use bprop::call_named;
use bprop::inspect::{Stage, draw};
use bprop::prelude::*;

use crate::support::*;

#[test]
fn a_constant_input_becomes_an_attribute() {
    let x = Tensor::from([1.0, 2.0]);
    for axis in [Constant(Int(0)), One(Tensor::scalar(0i64))] {
        let expand = |x: &Tensor| Ok(call_named("ExpandDims", &[One(x.clone()), axis.clone()], &[])?[0].clone());
        assert_eq!(expand(&x).unwrap().shape(), [1, 2]);
        assert!(draw(expand, &x, Stage::Traced).unwrap().to_string().contains("ExpandDims{axis=0}(%0)"));
    }
    let late = jit(|(x, axis): &(Tensor, Tensor)| {
        Ok(call_named("ExpandDims", &[One(x.clone()), One(axis.clone())], &[])?.to_vec())
    });
    assert_refused(late(&(x.clone(), Tensor::scalar(0i64))), Value, &["ExpandDims", "`axis`", "run time"]);
    assert_refused(call_named("ExpandDims", &[One(x), Constant(Int(0)), Constant(Int(0))], &[]), Type, &["too many"]);
}

#[test]
fn a_tensor_stands_only_for_an_attribute_of_its_kind() {
    let with = |name: &str, attribute: Tensor| call_named(name, &[One(Tensor::from([1.0])), One(attribute)], &[]);
    assert_refused(with("ExpandDims", scalar(0.0)), Type, &["`axis`", "an integer", "tensor of floats"]);
    assert_refused(with("Reshape", Tensor::from([1.0f32, 1.0])), Type, &["`shape`", "an integer"]);
    assert_refused(with("ExpandDims", Tensor::scalar(false)), Type, &["`axis`", "an integer"]);
    assert_refused(with("ScalarLike", Tensor::scalar(true)), Type, &["`value`", "a number"]);
    assert_eq!(values(&with("ScalarLike", scalar(2.0)).unwrap()[0]), [2.0]);
}

#[primitive(inputs(firsts.., middle, lasts..), no_grad(firsts, middle, lasts))]
struct Middle;

#[forward]
impl Middle {
    fn compose(_firsts: Vec<Node>, middle: Node, _lasts: Vec<Node>) -> Node {
        middle
    }
}

#[test]
fn tuples_are_spliced_in() {
    let x = Tensor::from_vec([1, 1], vec![1.0]);
    let text = |name: &str, arguments: fn(Tensor) -> Vec<bprop::Argument<Tensor>>| {
        draw(|x: &Tensor| Ok(call_named(name, &arguments(x.clone()), &[])?.to_vec()), &x, Stage::Traced)
            .unwrap()
            .to_string()
    };
    let middle = text("Middle", |x| vec![Tuple(vec![x.clone(); 3]), One(x), Tuple(vec![])]);
    assert!(middle.contains("Middle{dyn_input_sizes=[3, -1, 0]}(%0, %0, %0, %0)"), "{middle}");
    assert!(
        text("Concat", |x| vec![Tuple(vec![x; 2]), Constant(Int(1))]).contains("Concat{axis=1, dyn_input_sizes=[2]}")
    );
    assert!(text("Mul", |x| vec![One(x); 2]).contains("Mul(%0, %0)"));
    assert!(text("Depend", |x| vec![One(x.clone()), Tuple(vec![x; 2])]).contains("Depend(%0, %0, %0)"));
}

#[test]
fn wrong_names_and_counts_are_refused() {
    let x = || One(scalar(1.0));
    assert_refused(call_named("Mull", &[x()], &[]), Value, &["`Mull`", "did you mean `Mul`"]);
    assert_refused(call_named("Mul", &[x()], &[]), Type, &["Mul", "`y` is missing"]);
    assert_refused(call_named("Mul", &[x(), Tuple(vec![scalar(1.0); 2])], &[]), Type, &["`y` is one tensor"]);
    assert_refused(call_named("ReduceSum", &[x()], &[("axes", Int(0))]), Type, &["`axes`", "did you mean `axis`"]);
}

#[test]
fn a_huge_constant_is_refused_before_it_is_copied() {
    for (shape, phrase) in [(&[1 << 30][..], "over the limit"), (&[1 << 15, 1 << 15], "a scalar or a list")] {
        let arguments = [One(scalar(1.0)), One(Tensor::ones(DType::I64, shape))];
        assert_refused(call_named("Reshape", &arguments, &[]), Value, &["Reshape", "`shape`", phrase]);
    }
}

#[test]
fn each_other_name_in_the_manual_leads_to_the_primitives_beside_it() {
    let page = include_str!("../../docs/mindspore.md");
    let section = page.split("\n## ").find(|section| section.starts_with("Other names")).unwrap();
    let rows: Vec<_> = section.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` | ")).collect();
    assert!(rows.len() > 30);
    for (theirs, ours) in rows {
        let ours = ours.trim_end_matches(" |");
        ours.split(" and ").for_each(|own| _ = bprop::declaration(own.trim_matches('`')).unwrap());
        for name in theirs.split("`, `") {
            let message = bprop::declaration(name).unwrap_err().to_string();
            assert!(message.ends_with(&format!("use {ours}")), "{message}");
        }
    }
}
