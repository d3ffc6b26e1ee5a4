//! Solutions of equations, and their derivatives by the implicit function theorem.

#[path = "../../examples/equilibrium.rs"]
mod equilibrium;

use bprop::ErrorKind::{General, Type, Value};
use bprop::v2::prelude::*;
use bprop::v2::{Checker, Solver, check};

use crate::support::*;

/// The value, and the derivatives to the third order in several mixtures of the modes.
fn orders(f: &(dyn Fn(&Tensor) -> Result<Tensor> + Sync), a: &Tensor) -> Result<Vec<Tensor>> {
    let forward = |f: &dyn Fn(&Tensor) -> Result<Tensor>, a: &Tensor| Ok(jvp(f, a, &a.ones_like())?.1);
    let slope = |a: &Tensor| forward(f, a);
    let second = [grad(grad(f))(a)?, forward(&grad(f), a)?, grad(slope)(a)?, forward(&slope, a)?];
    Ok([f(a)?, grad(f)(a)?, slope(a)?].into_iter().chain(second).chain([grad(grad(grad(f)))(a)?]).collect())
}

#[test]
fn a_cube_root_has_its_closed_form_derivatives() {
    let (first, second, third) = (1.0 / 12.0, -1.0 / 144.0, 5.0 / 3456.0);
    let expected = [2.0, first, first, second, second, second, second, third];
    let by_root = |a: &Tensor| root(|x: &Tensor| x * x * x - a, &scalar(1.0));
    let by_newton = |a: &Tensor| fixed_point(|x: &Tensor| (2.0 * x + a / (x * x)) / 3.0, a);
    let by_slow_steps = |a: &Tensor| fixed_point(|x: &Tensor| x - 0.01 * (x * x * x - a), &scalar(1.0));
    assert_gives(|a: &Tensor| orders(&by_root, a), &scalar(8.0), &expected);
    assert_gives(|a: &Tensor| orders(&by_newton, a), &scalar(8.0), &expected);
    assert_gives(|a: &Tensor| orders(&by_slow_steps, a), &scalar(8.0), &expected);
}

#[test]
fn a_linear_system_has_the_derivatives_of_its_inverse() -> Result<()> {
    let [a, b] = [Sample::floats([4, 4]) + Tensor::ones(DType::F64, [4]).diag() * 5.0, Sample::floats([4, 1])];
    let system = |t: &Tensor| (&a + t * a.sin(), &b * t.exp());
    let direct = |t: &Tensor| Ok(system(t).0.inverse().matmul(system(t).1).sin().sum());
    let free = |t: &Tensor| Ok(linear_solve(|x: &Tensor| system(t).0.matmul(x), &system(t).1)?.sin().sum());
    let as_root = |t: &Tensor| Ok(root(|x: &Tensor| system(t).0.matmul(x) - system(t).1, &b)?.sin().sum());
    let expected = values(&orders(&direct, &scalar(0.3))?);
    assert_gives(|t: &Tensor| orders(&free, t), &scalar(0.3), &expected);
    assert_gives(|t: &Tensor| orders(&as_root, t), &scalar(0.3), &expected);
    Ok(())
}

#[test]
fn trees_and_both_dtypes_pass_the_checker() -> Result<()> {
    let solved = |(p, q): &(Tensor, Tensor)| {
        let equations = |(x, y, Frozen(n)): &(Tensor, Tensor, Frozen<Tensor>)| {
            (x + y.sin() * 0.3 - p, y * n.cast(y.dtype()) + x.sum().tanh() - q, Frozen(n.clone()))
        };
        root(equations, &(p.zeros_like(), q.zeros_like(), Frozen(Tensor::scalar(4i64))))
    };
    Checker::new()
        .directions(1)
        .given_shapes_only()
        .function(solved, &(Sample::floats([3]), Sample::floats([])))
        .map(drop)
}

#[test]
fn solvers_nest_and_run_in_loops_and_checkpoints() {
    let square_root = |a: &Tensor| root(|x: &Tensor| x * x - a, &scalar(1.0));
    let fourth_power = |a: &Tensor| root(|x: &Tensor| Ok(square_root(&square_root(x)?)? - a), &scalar(10.0));
    assert_gives(|a: &Tensor| Ok((fourth_power(a)?, grad(grad(fourth_power))(a)?)), &scalar(2.0), &[16.0, 48.0]);
    let twice = |a: &Tensor| while_loop(a, |x| x.greater(3.0), |x| checkpoint(square_root)(x));
    assert_gives(grad(twice), &scalar(16.0), &[1.0 / 32.0]);
    let branching = |a: &Tensor| fixed_point(|x: &Tensor| cond(&a.greater(0.0), || (x + a * a) / 2.0, || x / 2.0), a);
    assert_gives(|a: &Tensor| Ok((grad(grad(branching))(a)?, jvp(branching, a, a)?.1)), &scalar(3.0), &[2.0, 18.0]);
}

/// Lambert's W, which solves `w exp(w) = x`.
#[primitive(inputs(x), methods())]
struct Lambert;

#[forward]
impl Lambert {
    fn compose(x: Node) -> Result<Node> {
        root(|w: &Node| w * w.exp() - x, &x.ones_like())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, Sample::within([2], 0.5..3.0))]
    }
}

#[bprop("Lambert")]
fn lambert(out: Node, dout: Node) -> Result<Grads> {
    Ok(Grads { x: linear_solve(|v: &Node| v * (1.0 + out) * out.exp(), &dout)? })
}

#[test]
fn rules_and_compositions_may_solve_equations() {
    check(Lambert).unwrap();
}

#[test]
fn large_and_badly_scaled_systems_are_solved() -> Result<()> {
    let diagonal = Tensor::from((0..400).map(|at| 1.0 + f64::from(at)).collect::<Vec<_>>());
    for scale in [1e-200, 1.0, 1e200] {
        let x = linear_solve(|x: &Tensor| x * &diagonal + x.roll([1], None) * 0.5, &(diagonal.ones_like() * scale))?
            / scale;
        assert!(
            values(&(&x * &diagonal + x.roll([1], None) * 0.5 - 1.0)).iter().all(|residual| residual.abs() < 1e-10)
        );
    }
    assert_gives(|a: &Tensor| Ok(root(|x: &Tensor| x * x * x - a, &scalar(1.0))? / 1e10), &scalar(1e30), &[1.0]);
    assert_gives(|a: &Tensor| fixed_point(|x: &Tensor| x * 0.5, a), &scalar(1.0), &[0.0]);
    assert_gives(
        grad(|b: &Tensor| Ok(linear_solve(|x: &Tensor| x * 2.0, b)?.sum())),
        &Tensor::zeros(DType::F64, [0]),
        &[],
    );
    Ok(())
}

#[test]
fn what_has_no_solution_is_an_error() {
    let (one, pair) = (&scalar(1.0), &Tensor::from([1.0, 2.0]));
    assert_fails(
        |a: &Tensor| fixed_point(|x: &Tensor| x * x + a, a),
        one,
        Value,
        &["fixed_point", "does not converge"],
    );
    assert_fails(
        |a: &Tensor| Solver::new().max_steps(50).fixed_point(|x: &Tensor| -x, a),
        one,
        Value,
        &["in 50 steps"],
    );
    assert_fails(|a: &Tensor| root(|x: &Tensor| x * x + a, &scalar(0.3)), one, Value, &["root", "does not converge"]);
    assert_fails(
        |b: &Tensor| linear_solve(|x: &Tensor| x.sum() + x * 0.0, b),
        pair,
        Value,
        &["linear_solve", "singular"],
    );
    // It starts at a fixed point that repels.
    assert_fails(grad(|a: &Tensor| fixed_point(|x: &Tensor| 2.0 * x - a, a)), one, Value, &["does not converge"]);
    assert_fails(|a: &Tensor| root(|x: &Tensor| x.sum(), a), pair, Value, &["`root`", "differ"]);
    assert_fails(|a: &Tensor| root(|x: &Tensor| x.print("x"), a), one, General, &["Print", "`root` would repeat"]);
    assert_fails(|a: &Tensor| root(Tensor::clone, a), &Tensor::scalar(1i64), Type, &["i64"]);
    assert_fails(|a: &Tensor| Solver::new().tolerance(f64::NAN).root(Tensor::clone, a), one, Value, &["tolerance"]);
}

#[test]
fn the_example_runs() {
    equilibrium::main().unwrap();
}
