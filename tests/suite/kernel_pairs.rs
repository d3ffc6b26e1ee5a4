//! A forward and a backward kernel get every derivative from the composition beside them.

#[path = "../../examples/attention.rs"]
mod attention;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use attention::{Attention, AttentionExt};
use bprop::ErrorKind::{General, Value};
use bprop::inspect::RuleQuery;
use bprop::v2::prelude::*;
use bprop::v2::{Checker, check, with_override};

use crate::support::*;

fn plain(q: &Tensor, k: &Tensor, v: &Tensor) -> Tensor {
    (q.matmul(k.transpose([1, 0])) / (q.shape()[1] as f64).sqrt()).softmax(-1).matmul(v)
}

/// Derivatives of `f` of every kind, as functions of one tensor.
fn derivatives(f: &(dyn Fn(&Tensor) -> Tensor + Sync), x: &Tensor) -> Result<Vec<Tensor>> {
    let (loss, along) = (|x: &Tensor| f(x).sin().sum(), &x.cos());
    let curvature = |x: &Tensor| Ok(hvp(loss, x, along)?.square().sum());
    let tall = |scale: &Tensor| f(&(x * scale));
    Ok(vec![
        grad(loss)(x)?,
        jvp(f, x, along)?.1,
        hvp(loss, x, along)?,
        jvp(grad(loss), x, along)?.1,
        grad(|x: &Tensor| Ok(jvp(loss, x, along)?.1))(x)?,
        jvp(|x| Ok(jvp(f, x, along)?.1), x, along)?.1,
        grad(curvature)(x)?,
        jvp(curvature, x, along)?.1,
        grad(|x: &Tensor| Ok(grad(checkpoint(loss))(x)?.square().sum()))(x)?,
        grad(|x: &Tensor| {
            Ok(grad(|x: &Tensor| Ok(scan(x, &along.slice([0, 0], [2, 1]), |x, _| (f(x), ()))?.0.sum()))(x)?
                .square()
                .sum())
        })(x)?,
        jacobian(tall)(&x.sum())?,
        hessian(loss)(x)?,
    ])
}

#[test]
fn attention_has_every_derivative_in_every_engine() -> Result<()> {
    let x = Sample::floats([3, 2]) * 0.5;
    let expected = derivatives(&|x| plain(x, &x.sin(), &(x * x)), &x)?;
    assert_gives(|x: &Tensor| derivatives(&|x| x.attention(x.sin(), x * x).0, x), &x, &values(&expected));
    let of_values = derivatives(&|v| plain(&x, &x, v), &x)?;
    assert_gives(|v: &Tensor| derivatives(&|v| x.attention(&x, v).0, v), &x, &values(&of_values));
    Ok(())
}

#[test]
fn the_example_runs_and_is_short() {
    attention::main().unwrap();
    assert!(include_str!("../../examples/attention.rs").lines().count() < 200);
}

#[test]
fn the_backward_kernel_is_checked_with_its_primitive_and_shown_as_it_is() -> Result<()> {
    let report = Checker::new().given_shapes_only().primitive(Attention)?;
    assert!(report.called().iter().any(|one| one.name() == "AttentionGrad"));
    let names: Vec<_> =
        RuleQuery::new("Attention")?.expand()?.operations().iter().map(|one| one.declaration().name()).collect();
    assert_eq!(names, ["Mul", "ReduceSum", "AttentionGrad"]);
    Ok(())
}

static COMPOSED: AtomicUsize = AtomicUsize::new(0);

/// Declares a kernel for the cube, which leaves its slopes in a residual, with its rule and any further functions.
macro_rules! cube {
    ($name:ident $text:literal $($more:item)*) => {
        #[primitive(inputs(x), outputs(y, slopes), methods())]
        struct $name;

        #[forward]
        impl $name {
            fn infer(x: &Abstract) -> (Abstract, Abstract) {
                (x.clone(), Abstract::residual())
            }

            fn kernel<T: Real>(x: In<T>, mut y: Out<T>, slopes: ResidualSlot) {
                y.iter_mut().zip(&*x).for_each(|(y, x)| *y = x.powi(3));
                slopes.set(x.iter().map(|x| 3.0 * x.to_f64().powi(2)).collect::<Vec<f64>>());
            }

            fn samples() -> Vec<Sample> {
                vec![Sample::new(Self, Sample::floats([3]))]
            }

            $($more)*
        }

        const _: () = {
            #[bprop($text)]
            fn rule(out: (Node, Node), dout: (Node, Node)) -> Grads {
                Grads { x: TimesSlopes.call((dout.0, out.1)) }
            }
        };
    };
}

#[primitive(inputs(dy, slopes), methods())]
struct TimesSlopes;

#[forward]
impl TimesSlopes {
    fn infer(dy: &Abstract, _slopes: &Abstract) -> Abstract {
        dy.clone()
    }

    fn kernel<T: Real>(dy: In<T>, slopes: Residual<Vec<f64>>, mut dx: Out<T>) {
        dx.iter_mut().zip(dy.iter().zip(&*slopes)).for_each(|(dx, (&dy, &slope))| *dx = dy * T::of(slope));
    }
}

cube!(BareCube "BareCube");
cube!(CubeWithTangent "CubeWithTangent" fn tangent(x: Node, dx: Node) -> Node { 3.0 * x * x * dx });
cube!(ComposedCube "ComposedCube" fn compose(x: Node) -> Node { x * x * x });
cube!(CountedCube "CountedCube" fn compose(x: Node) -> Node { COMPOSED.fetch_add(1, Relaxed); x * x * x });
cube!(MiscomposedCube "MiscomposedCube" fn compose(x: Node) -> Node { x * x * x + 1e-3 });
cube!(MisshapenCube "MisshapenCube" fn compose(x: Node) -> Node { (x * x * x).sum() });

#[test]
fn a_first_gradient_never_touches_the_composition() {
    assert_gives(grad(|x: &Tensor| CountedCube.call(x).0), &scalar(2.0), &[12.0]);
    assert_eq!(COMPOSED.load(Relaxed), 0);
    assert_gives(grad(grad(grad(|x: &Tensor| CountedCube.call(x).0))), &scalar(2.0), &[6.0]);
}

#[test]
fn without_a_composition_the_errors_say_what_to_add() {
    let cube = |x: &Tensor| BareCube.call(x).0;
    assert_gives(grad(cube), &scalar(2.0), &[12.0]);
    assert_fails(|x: &Tensor| jvp(cube, x, x), &scalar(2.0), General, &["BareCube", "`tangent`", "`compose`"]);
    assert_fails(
        grad(grad(cube)),
        &scalar(2.0),
        General,
        &["TimesSlopes", "add a `compose` function beside the `kernel`"],
    );
    assert_refused(check(BareCube), General, &["BareCube", "`compose`"]);
    assert!(Checker::new().order(1).primitive(BareCube).unwrap().to_string().contains("no forward derivative"));
}

#[test]
fn a_tangent_gives_forward_mode_alone() {
    let cube = |x: &Tensor| CubeWithTangent.call(x).0;
    assert_gives(|x: &Tensor| jvp(cube, x, x), &scalar(2.0), &[8.0, 24.0]);
    assert_gives(jacobian(|x: &Tensor| cube(&(x * Tensor::from([1.0, 2.0])))), &scalar(1.0), &[3.0, 24.0]);
    assert_fails(grad(grad(cube)), &scalar(2.0), General, &["`compose`"]);
    Checker::new().order(1).primitive(CubeWithTangent).unwrap();
}

#[test]
fn a_composition_must_mean_what_the_kernel_does() {
    Checker::new().order(3).primitive(ComposedCube).unwrap();
    assert_refused(check(MiscomposedCube), Value, &["the kernel differs from `compose`"]);
    assert_refused(check(MisshapenCube), Value, &["`compose` gives [f64[]]"]);
    assert_fails(
        |x: &Tensor| jvp(|x| MisshapenCube.call(x).0, x, x),
        &Tensor::from([1.0]),
        Value,
        &["`compose` gives"],
    );
}

#[bprop("ComposedCube", scoped)]
fn doubled(x: Node, dout: (Node, Node)) -> Grads {
    Grads { x: dout.0 * 6.0 * x * x }
}

#[test]
fn an_override_is_differentiated_as_it_is_written() {
    let cube = |x: &Tensor| with_override(&doubled(), || ComposedCube.call(x).0);
    assert_gives(|x: &Tensor| Ok((grad(grad(cube))(x)?, jvp(cube, x, x)?.1)), &scalar(2.0), &[24.0, 48.0]);
}

/// The largest of some scaled tensors at each position, and which one it is.
#[primitive(inputs(xs.., scale?), outputs(y, winner), methods())]
struct Highest;

#[forward]
impl Highest {
    fn infer(xs: &[Abstract], scale: Option<&Abstract>) -> Result<(Abstract, Abstract)> {
        ensure!(xs.iter().chain(scale).all(|x| x == &xs[0]), Value, "takes tensors that are alike");
        Ok((xs[0].clone(), xs[0].with_dtype(DType::I64)))
    }

    fn kernel<T: Real>(xs: Vec<In<T>>, scale: Option<In<T>>, mut y: Out<T>, mut winner: Out<i64>) {
        for at in 0..y.len() {
            let best = (0..xs.len()).fold(0, |best, other| if xs[other][at] > xs[best][at] { other } else { best });
            (y[at], winner[at]) = (xs[best][at] * scale.as_ref().map_or(T::ONE, |scale| scale[at]), best as i64);
        }
    }

    fn compose(xs: Vec<Node>, scale: Option<Node>) -> (Node, Node) {
        let all = Stack { axis: 0 }.call::<Node>(xs);
        (scale.into_iter().fold(all.max_over(0), |y, scale| y * scale), all.argmax(0).cast(DType::I64))
    }

    fn samples() -> Vec<Sample> {
        [None, Some(Sample::floats([2]))].map(|scale| Sample::new(Self, ([[2]; 3].map(Sample::floats), scale))).into()
    }
}

#[bprop("Highest")]
fn highest(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

#[test]
fn tuples_optional_inputs_and_integer_outputs_keep_their_places() {
    check(Highest).unwrap();
}
