//! Rust values that a primitive holds, or that its kernel leaves for the backward kernel.

use std::sync::Arc;

use bprop::ErrorKind;
use bprop::prelude::*;

use crate::{assert_error, gradient, values};

struct Mesh {
    areas: Vec<f64>,
}

#[primitive(inputs(x), linear(x))]
struct WeighByArea {
    mesh: Payload<Mesh>,
}

#[forward]
impl WeighByArea {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        ensure!(x.size() == self.mesh.areas.len(), Value, "{x} does not fit the mesh");
        Ok(x.clone())
    }

    fn kernel(&self, x: In<f64>, mut y: Unfilled<f64>) {
        y.iter_mut().zip(x.iter().zip(&self.mesh.areas)).for_each(|(y, (x, area))| *y = x * area);
    }
}

#[bprop("WeighByArea")]
fn weigh_by_area(mesh: Payload<Mesh>, dout: Node) -> Grads {
    Grads { x: dout.weigh_by_area(mesh) }
}

#[test]
fn each_call_uses_its_own_payload_and_lets_go_of_it() {
    for areas in [vec![2.0, 3.0], vec![5.0, 7.0]] {
        let mesh = Arc::new(Mesh { areas });
        let slopes = gradient(|x| x.weigh_by_area(Payload::from(mesh.clone())), &Tensor::from([1.0, 1.0]));
        assert_eq!(values(&slopes), mesh.areas);
        assert_eq!(Arc::strong_count(&mesh), 1);
    }
}

/// What the forward kernel of `Cubed` leaves. Its `witness` is shared for as long as it lives.
struct Slopes<T> {
    slopes: Vec<T>,
    _witness: Arc<()>,
}

#[primitive(inputs(x), outputs(y, slopes))]
struct Cubed {
    witness: Payload<Arc<()>>,
}

#[forward]
impl Cubed {
    fn infer(x: &Abstract) -> (Abstract, Abstract) {
        (x.clone(), Abstract::residual())
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>, slopes: ResidualSlot) {
        y.iter_mut().zip(x.iter()).for_each(|(y, &x)| *y = x * x * x);
        slopes.set(Slopes {
            slopes: x.iter().map(|&x| T::of(3.0) * x * x).collect(),
            _witness: Arc::clone(&self.witness),
        });
    }
}

#[bprop("Cubed")]
fn cubed(out: (Node, Node), dout: (Node, Node)) -> Grads {
    Grads { x: dout.0.cubed_grad(out.1) }
}

#[primitive(inputs(dy, slopes), linear(dy))]
struct CubedGrad;

#[forward]
impl CubedGrad {
    fn infer(dy: &Abstract, _slopes: &Abstract) -> Abstract {
        dy.clone()
    }

    fn kernel<T: Real>(dy: In<T>, slopes: Residual<Slopes<T>>, mut dx: Unfilled<T>) {
        dx.iter_mut().zip(dy.iter().zip(&slopes.slopes)).for_each(|(dx, (&dy, &slope))| *dx = dy * slope);
    }
}

#[bprop("CubedGrad")]
fn cubed_grad(slopes: Node, dout: Node) -> Grads {
    Grads { dy: dout.cubed_grad(slopes), slopes: slopes.out_zeros() }
}

fn cube(x: &Tensor) -> Tensor {
    x.cubed(Payload::new(Arc::new(()))).0
}

#[test]
fn a_residual_reaches_the_backward_kernel_in_both_modes() -> Result<()> {
    let x = Tensor::from([1.0, 2.0]);
    assert_eq!(values(&gradient(cube, &x)), [3.0, 12.0]);
    assert_eq!(values(&jvp(cube, &x, &Tensor::from([1.0, 10.0]))?.1), [3.0, 120.0]);
    Ok(())
}

#[test]
fn a_residual_lives_as_long_as_the_tape_needs_it() -> Result<()> {
    let witness = Payload::new(Arc::new(()));
    let residuals = || Arc::strong_count(&witness) - 1;
    let record = || vjp(|x: &Tensor| x.cubed(witness.clone()).0, &Tensor::scalar(2.0));

    let (_y, pullback) = record()?;
    assert_eq!(values(&pullback.apply(&Tensor::scalar(1.0))?), [12.0]);
    assert_eq!(residuals(), 1);
    drop(pullback);
    assert_eq!(residuals(), 0);

    let (_y, pullback) = record()?;
    pullback.apply_once(&Tensor::scalar(1.0))?;
    assert_eq!(residuals(), 0);
    Ok(())
}

#[test]
fn a_second_derivative_through_a_residual_is_refused() {
    let (x, one) = (Tensor::scalar(2.0), Tensor::scalar(1.0));
    let forward_twice = jvp(|x: &Tensor| Ok(jvp(cube, x, &one)?.1), &x, &one).map(|results| results.1);
    for second in [grad(grad(cube))(&x), jit(grad(grad(cube)))(&x), hvp(cube, &x, &one), forward_twice] {
        assert_error(&second.unwrap_err(), ErrorKind::General, "CubedGrad", "opaque residual `slopes`");
    }
}
