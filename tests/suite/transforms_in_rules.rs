//! Rules and compositions that use the transforms on nodes, or leave a gradient unwritten.

use bprop::ErrorKind::General;
use bprop::v2::prelude::*;
use bprop::v2::{Checker, check, with_override};

use crate::support::*;

#[bprop("Tanh", scoped)]
fn by_vjp(x: Node, dout: Node) -> Result<Grads> {
    Ok(Grads { x: vjp(|x: &Node| x.sinh() / x.cosh(), &x)?.1.apply(&dout)? })
}

#[bprop("Tanh", scoped)]
fn by_jvp(x: Node, dout: Node) -> Result<Grads> {
    Ok(Grads { x: jvp(|x: &Node| x.sinh() / x.cosh(), &x, &dout)?.1 })
}

#[bprop("Tanh", scoped)]
fn by_cond(x: Node, out: Node, dout: Node) -> Result<Grads> {
    Ok(Grads { x: cond(&x.sum().greater(0.0), || dout * (1.0 - out * out), || dout / x.cosh().square())? })
}

/// The series of `exp`, applied to `dout` term by term.
#[bprop("Exp", scoped)]
fn by_scan(x: Node, dout: Node) -> Result<Grads> {
    let counts = Node::constant(&Tensor::from((1..=26).map(f64::from).collect::<Vec<_>>())).cast(x.dtype());
    let step = |&(sum, term): &(Node, Node), &count: &Node| ((sum + term, term * x / count), ());
    Ok(Grads { x: scan(&(dout.zeros_like(), dout), &counts, step)?.0.0 })
}

#[bprop("Exp", scoped)]
fn by_while_loop(x: Node, dout: Node) -> Result<Grads> {
    let step = |&[count, product]: &[Node; 2]| [count + 1.0, product * (x / 4.0).exp()];
    Ok(Grads { x: while_loop(&[x.scalar_like(0.0), dout], |[count, _]| count.less(4.0), step)?[1] })
}

#[test]
fn rules_that_use_transforms_pass_the_checker() -> Result<()> {
    let checker = Checker::new().given_shapes_only().directions(1);
    [by_vjp(), by_jvp(), by_cond()]
        .iter()
        .try_for_each(|rule| with_override(rule, || checker.primitive(Tanh).map(drop)))?;
    [by_scan(), by_while_loop()].iter().try_for_each(|rule| with_override(rule, || checker.primitive(Exp).map(drop)))
}

/// Stops by the size of `dout`.
#[bprop("Exp", scoped)]
fn not_linear(dout: Node) -> Result<Grads> {
    Ok(Grads { x: while_loop(&dout, |dout| dout.sum().greater(1.0), |dout| dout / 2.0)? })
}

#[test]
fn a_loop_that_is_not_linear_in_dout_is_not_transposed() {
    let slope = |x: &Tensor| with_override(&not_linear(), || jvp(Tensor::exp, x, x));
    assert_fails(slope, &scalar(1.0), General, &["Exp", "not linear"]);
}

/// Squares until the result is past 100.
#[primitive(inputs(x), methods())]
struct SquaredOften;

#[forward]
impl SquaredOften {
    fn compose(x: Node) -> Result<Node> {
        while_loop(&x, |x| x.less(100.0), |x| x * x)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, Sample::within([], 1.5..1.7))]
    }
}

#[bprop("SquaredOften")]
fn squared_often(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

#[test]
fn a_composition_with_a_loop_has_both_modes() {
    let f = |x: &Tensor| SquaredOften.call(x);
    assert_gives(|x: &Tensor| Ok((jvp(f, x, x)?, grad(grad(f))(x)?)), &scalar(4.0), &[256.0, 1024.0, 192.0]);
    check(SquaredOften).unwrap();
}

#[bprop("Pow", scoped)]
fn of_the_base(x: Node, y: Node, dout: Node) -> Grads {
    Grads { x: dout * y * x.pow(y - 1.0), y: y.not_written() }
}

#[test]
fn an_unwritten_gradient_is_an_error_only_if_it_is_wanted() {
    with_override(&of_the_base(), || {
        let cube = |x: &Tensor| x.pow(3.0);
        assert_gives(|x: &Tensor| Ok((grad(grad(cube))(x)?, jvp(cube, x, x)?.1)), &scalar(2.0), &[12.0, 24.0]);
        // Every part of a loop's state counts as moving.
        let looped = |x: &Tensor| {
            Ok(while_loop(&(x.clone(), scalar(2.0)), |(x, _)| x.less(10.0), |(x, y)| (x.pow(y), y.clone()))?.0)
        };
        assert_gives(grad(looped), &scalar(2.0), &[32.0]);

        let (of_exponent, words) =
            (|y: &Tensor| scalar(2.0).pow(y), ["Pow", "the gradient of `y` is not written", "transforms_in_rules.rs"]);
        assert_fails(grad(of_exponent), &scalar(2.0), General, &words);
        assert_fails(grad(|x: &Tensor| x.pow(x)), &scalar(2.0), General, &words);
        assert_fails(|y: &Tensor| jvp(of_exponent, y, y), &scalar(2.0), General, &words);
        assert_fails(grad(|y: &Tensor| grad(|x: &Tensor| x.pow(y))(&scalar(3.0))), &scalar(2.0), General, &words);

        let tape = Tape::new();
        let (x, y) = tape.watch(&(scalar(2.0), scalar(3.0)));
        assert_close(&values(&tape.backward(&x.pow(&y)).grads(&x).unwrap()), &[12.0]);
        drop(tape);
        assert!(Checker::new().primitive(Pow).unwrap().notes().contains(&"the gradient of `y` is not written".into()));
    });
}
