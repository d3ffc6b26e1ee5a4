//! Explanations, and expansions that can be walked.

use std::collections::HashMap;

use bprop::AttributeValue::Int;
use bprop::ErrorKind::{General, Type, Value};
use bprop::inspect::{Expansion, RuleQuery, Stage, Variable, draw, named};
use bprop::prelude::*;
use bprop::{Argument, BpropHandle, DynPrimitive, Source, with_override};

use crate::snapshots::assert_snapshot;
use crate::support::{assert_close, assert_refused, scalar, values};

#[path = "../../examples/lower_rules.rs"]
mod lower_rules;

fn query(name: &str) -> RuleQuery {
    RuleQuery::new(name).unwrap()
}

#[test]
fn the_example_lowers_rules_to_its_own_interpreter() {
    lower_rules::main().unwrap();
}

#[test]
fn every_primitive_is_explained_and_expands_to_documented_ones() {
    for declaration in bprop::declarations().iter().filter(|declaration| declaration.module().starts_with("bprop_")) {
        let (query, resolution) = (query(declaration.name()), declaration.resolve().unwrap());
        let page = query.explain().unwrap();
        assert!(page.starts_with(&declaration.to_string()) && page.contains(resolution.reason()), "{page}");
        if resolution.source() == Source::None {
            continue;
        }
        assert!(
            page.contains(".grad") && page.contains(&resolution.handle().unwrap().location().to_string()),
            "{page}"
        );
        let expansion = query.expand().unwrap();
        let given = expansion.saved().iter().chain(expansion.douts().iter().flatten());
        let mut defined: Vec<usize> = given.map(Variable::id).collect();
        let is_known = |defined: &[usize], read: &Variable| read.constant().is_some() || defined.contains(&read.id());
        for operation in expansion.operations() {
            assert!(!bprop::declaration(operation.declaration().name()).unwrap().doc().is_empty());
            let arguments = operation.arguments();
            assert!(arguments.iter().flat_map(Argument::as_slice).all(|read| is_known(&defined, read)), "{page}");
            defined.extend(operation.outputs().iter().map(Variable::id));
        }
        assert_eq!(expansion.gradients().len(), expansion.inputs().len());
        assert!(expansion.gradients().iter().flatten().all(|gradient| is_known(&defined, gradient)), "{page}");
    }
}

/// Runs an expansion through calls by name, on the inputs, the outputs and the douts.
fn interpret(expansion: &Expansion, given: &[Tensor]) -> Vec<Option<Vec<f64>>> {
    let variables = expansion.inputs().iter().chain(expansion.outs()).chain(expansion.douts().iter().flatten());
    let mut known: HashMap<usize, Tensor> = variables.map(Variable::id).zip(given.iter().cloned()).collect();
    let read = |known: &HashMap<_, Tensor>, one: &Variable| one.constant().unwrap_or_else(|| &known[&one.id()]).clone();
    for operation in expansion.operations() {
        let names = operation.declaration().attributes().iter().map(|attribute| attribute.name());
        let attributes: Vec<_> = names.map(|name| (name, operation.attribute(name).unwrap())).collect();
        let tensors = |argument: &Argument<_>| Vec::from_iter(argument.as_slice().iter().map(|one| read(&known, one)));
        let arguments: Vec<Argument<Tensor>> = operation.arguments().iter().map(tensors).map(Argument::Tuple).collect();
        let outputs = DynPrimitive::new(operation.declaration().name(), &attributes).unwrap().call(&arguments).unwrap();
        known.extend(operation.outputs().iter().map(Variable::id).zip(outputs));
    }
    expansion.gradients().iter().map(|gradient| gradient.as_ref().map(|one| values(&read(&known, one)))).collect()
}

#[test]
fn an_expansion_gives_the_gradients_that_were_asked_for() {
    let floats = |shape: &[usize]| Abstract::new(DType::F64, shape);
    let (x, y) = (Tensor::from([2.0, 6.0]), scalar(4.0));
    let quotient = query("Div").inputs([floats(&[2]), floats(&[])]).wrt(["y"]).expand().unwrap();
    let gradients = interpret(&quotient, &[x.clone(), y.clone(), &x / &y, Tensor::from([1.0, 1.0])]);
    assert_eq!(gradients[0], None);
    assert_close(gradients[1].as_ref().unwrap(), &[-0.5]);

    let joined = query("Concat").inputs([vec![floats(&[2]), floats(&[1])]]).expand().unwrap();
    let dout = Tensor::from([1.0, 2.0, 3.0]);
    assert!(joined.saved().is_empty());
    assert_eq!(interpret(&joined, &[x, y, dout.clone(), dout]), [Some(vec![1.0, 2.0]), Some(vec![3.0])]);
}

#[test]
fn shapes_that_depend_on_data_must_be_given() {
    let selection = query("MaskedSelect").shapes([[3], [3]]);
    assert_refused(selection.expand(), Value, &["MaskedSelect", "depend on data"]);
    let expansion = selection.outputs([Abstract::new(DType::F64, [1])]).expand().unwrap();
    let given =
        [Tensor::from([1.0, 2.0, 3.0]), Tensor::from([false, true, false]), Tensor::from([2.0]), Tensor::from([7.0])];
    assert_eq!(interpret(&expansion, &given)[0], Some(vec![0.0, 7.0, 0.0]));
}

#[test]
fn a_bad_query_says_what_is_wrong() {
    assert_refused(RuleQuery::new("Sofmax"), Value, &["`Softmax`, `SoftmaxGrad`"]);
    assert_refused(RuleQuery::new("CheckFinite"), Value, &["unknown primitive"]);
    assert_refused(query("Mul").shapes([[2]]).explain(), Value, &["Mul", "1 shapes"]);
    assert_refused(query("Mul").shapes([[2], [3]]).explain(), Value, &["Mul", "[2]", "[3]"]);
    assert_refused(query("Sin").shapes([[usize::MAX, 2]]).explain(), Value, &["Sin", "limit"]);
    assert_refused(query("Mul").inputs([Abstract::new(DType::F32, [1])]).expand(), Type, &["`y`"]);
    assert_refused(query("Softmax").attribute("axes", Int(0)).explain(), Type, &["did you mean `axis`"]);
    assert_refused(query("MatMul").wrt(["y"]).explain(), Value, &["no input `y`"]);
    assert_refused(query("Gather").wrt(["indices"]).explain(), Value, &["`indices` has no gradient"]);
    assert_refused(query("Foo").expand(), General, &["Foo", "no gradient rule"]);
    assert!(query("Foo").explain().unwrap().contains("missing (none is linked"));
}

#[test]
fn a_rule_that_branches_is_explained_as_a_program() {
    let rule = BpropHandle::new("Sin", |ib| {
        let (x, dout) = (ib.inputs()[0], ib.douts()[0]);
        Ok(vec![ib.conditional(x.less(0.0), || -dout, || dout * x).into()])
    });
    let sine = query("Sin").shapes([Shape::default()]);
    with_override(&rule, || {
        assert_snapshot("explain_branch.txt", &sine.explain().unwrap());
        assert_refused(sine.expand(), General, &["Sin", "branches"]);
    });
}

#[test]
fn a_function_is_drawn_at_each_stage() {
    let slope = grad(|x: &Tensor| named(&named(x, "x").sin(), "y") * 2.0);
    let text = |stage| draw(&slope, &scalar(1.0), stage).unwrap().to_string();
    assert!(text(Stage::Traced).contains("K(f)") && !text(Stage::Traced).contains("Cos"));
    assert_snapshot("draw.txt", &[Stage::Expanded, Stage::Fused].map(text).join("\n\n"));
    assert_close(&values(&jit(&slope)(&scalar(0.0)).unwrap()), &[2.0]);
}

#[test]
fn the_exponential_saves_only_its_result() {
    let page = query("Exp").shapes([[2, 3]]).dtype(DType::F32).explain().unwrap();
    assert!(page.contains("saves     out: 24 bytes\n"), "{page}");
}

#[test]
fn exp_saves_only_its_output() {
    let expansion = RuleQuery::new("Exp").unwrap().expand().unwrap();
    assert_eq!(expansion.saved().iter().map(|saved| saved.id()).collect::<Vec<_>>(), [expansion.outs()[0].id()]);
}
