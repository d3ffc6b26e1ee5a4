use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::*;
use crate::ErrorKind;
use crate::prelude::*;

fn site(primitive: impl Primitive, groups: &[u32], monads: usize) -> Site {
    let op = Op { primitive: primitive.__erased().shared(), groups: groups.into() };
    let carries =
        (0..op.as_ref().input_count() + monads).map(|position| position < op.as_ref().input_count()).collect();
    Site { op, carries, scope: Scope::default(), caller: None, place: None }
}

fn wrapper(site: &Site) -> Option<Code> {
    native_wrapper(site, &site.carries)
}

fn graph_of(code: &Code) -> &Graph {
    let Body::Graph(graph) = code.body() else { panic!("{}", code.name()) };
    graph
}

/// Generates the graph of the meta graph inside a wrapper, for arguments of one shape.
fn generate(wrapper: &Code, shape: &[usize]) -> Result<Code> {
    let Kind::Closure(rule) = &graph_of(wrapper).body[0].kind else { panic!("{}", wrapper.name()) };
    let Body::Meta(meta) = rule.body() else { panic!("{}", rule.name()) };
    meta.generate(&vec![Type::Tensor(Abstract::new(DType::F32, shape)); graph_of(wrapper).params.len()])
}

#[test]
fn the_wrapper_has_n_plus_two_parameters() {
    let parameters = |site: Site| wrapper(&site).map(|code| graph_of(&code).params.len());
    assert_eq!(parameters(site(Mul, &[1, 1], 0)), Some(4));
    assert_eq!(parameters(site(Mul, &[1, 1], 2)), Some(4));
    assert_eq!(parameters(site(Concat::default(), &[3], 0)), Some(3));
    assert_eq!(parameters(site(Depend, &[1, 1], 0)), None, "blacklisted");
    assert_eq!(parameters(site(Ruleless, &[1], 0)), None);
    assert_eq!(crate::declaration("Mul").unwrap().inputs().len() + 2, 4);
    assert!(crate::declaration("Undeclared").unwrap_err().to_string().contains("Undeclared"));
}

#[test]
fn only_backward_effects_ask_for_a_new_order() {
    let flags = |site: Site| graph_of(&wrapper(&site).unwrap()).flags;
    let (plain, printing) = (flags(site(Mul, &[1, 1], 0)), flags(site(Noisy, &[1], 0)));
    assert!(plain.wraps_bprop && !plain.re_auto_monad && printing.wraps_bprop && printing.re_auto_monad);
}

#[primitive(inputs(x), methods(), side_effect_backprop)]
struct Noisy;

#[forward]
impl Noisy {
    fn compose(x: Node) -> Node {
        x
    }
}

#[bprop("Noisy")]
fn noisy(dout: Node) -> Grads {
    Grads { x: dout }
}

#[primitive(inputs(x), methods())]
struct Ruleless;

#[forward]
impl Ruleless {
    fn compose(x: Node) -> Node {
        -x
    }
}

static RUNS: AtomicUsize = AtomicUsize::new(0);

#[primitive(inputs(x), methods())]
struct Foo {
    fault: usize,
}

#[forward]
impl Foo {
    fn element(x: f32) -> f32 {
        x
    }
}

#[bprop("Foo")]
fn foo(fault: usize, dout: Node) -> Result<Grads> {
    ensure!(fault != 1, Value, "bad axis");
    ensure!(fault != 2, Type, "bad dtype");
    RUNS.fetch_add(1, Relaxed);
    Ok(Grads { x: dout })
}

#[test]
fn the_rule_runs_only_when_abstracts_are_known() {
    let wrapper = wrapper(&site(Foo { fault: 0 }, &[1], 0)).unwrap();
    assert_eq!(RUNS.load(Relaxed), 0);
    for (shape, runs) in [(&[2, 3][..], 1), (&[4], 2), (&[2, 3], 2)] {
        assert_eq!((graph_of(&generate(&wrapper, shape).unwrap()).params.len(), RUNS.load(Relaxed)), (3, runs));
    }
}

#[test]
fn faults_appear_at_expansion_and_keep_their_kind() {
    let short = BpropHandle::new("Mul", |ib| Ok(vec![ib.douts()[0].into()]));
    let product = site(Mul, &[1, 1], 0);
    for (wrapper, kind, words) in [
        (wrapper(&site(Foo { fault: 1 }, &[1], 0)).unwrap(), ErrorKind::Value, ["Foo", "bad axis"]),
        (wrapper(&site(Foo { fault: 2 }, &[1], 0)).unwrap(), ErrorKind::Type, ["Foo", "bad dtype"]),
        (wrap(&product, product.carries.clone(), Ok(short)), ErrorKind::General, ["Mul", "1 gradients for 2 inputs"]),
    ] {
        let error = generate(&wrapper, &[2]).err().unwrap();
        assert!(error.kind() == kind && words.iter().all(|word| error.to_string().contains(word)), "{error}");
    }
}
