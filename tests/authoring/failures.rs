//! An author's errors and panics become errors that name the primitive, in both engines.

use bprop::prelude::*;
use bprop::{Error, ErrorKind};

use crate::{assert_error, failure, gradient, values};

#[derive(Attribute, Clone, Copy, Debug, PartialEq)]
enum Fault {
    Nothing,
    KernelFails,
    KernelPanics,
    InferPanics,
    RuleFails,
    RulePanics,
    WrongShape,
}

/// The identity, unless it has a fault.
#[primitive(inputs(x))]
struct Faulty {
    fault: Fault,
}

#[forward]
impl Faulty {
    fn infer(&self, x: &Abstract) -> Abstract {
        assert!(self.fault != Fault::InferPanics, "infer gave up");
        x.clone()
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Out<T>) -> Result<()> {
        ensure!(self.fault != Fault::KernelFails, Value, "did not converge from {}", x[0]);
        assert!(self.fault != Fault::KernelPanics, "the kernel gave up");
        y.copy_from_slice(&x);
        Ok(())
    }
}

#[bprop("Faulty")]
fn faulty(fault: Fault, dout: Node) -> Result<Grads> {
    ensure!(fault != Fault::RuleFails, Value, "bad axis");
    assert!(fault != Fault::RulePanics, "the rule gave up");
    Ok(Grads { x: if fault == Fault::WrongShape { dout.sum() } else { dout } })
}

fn input() -> Tensor {
    Tensor::from([1.5, 2.5])
}

/// Checks the error of each engine, and that both work afterwards.
#[track_caller]
fn assert_gradient_fails(fault: Fault, kind: ErrorKind, text: &str) {
    let loss = |x: &Tensor| x.faulty(fault).sum();
    let errors: [Error; 2] = [grad(loss)(&input()).unwrap_err(), jit(grad(loss))(&input()).unwrap_err()];
    errors.iter().for_each(|error| assert_error(error, kind, "Faulty", text));
    assert_eq!(values(&gradient(|x| x.faulty(Fault::Nothing), &input())), [1.0, 1.0]);
}

#[test]
fn a_kernels_error_travels_in_the_result_with_the_callers_line() {
    let (result, line) = (input().faulty(Fault::KernelFails), line!());
    let error = failure(result * 2.0);
    assert_error(&error, ErrorKind::Value, "Faulty", "did not converge from 1.5");
    assert_eq!(error.location().map(|caller| (caller.file(), caller.line())), Some((file!(), line)));
}

#[test]
fn a_failing_kernel_fails_the_gradient() {
    let loss = |x: &Tensor| x.faulty(Fault::KernelFails).sum();
    assert_error(&grad(loss)(&input()).unwrap_err(), ErrorKind::Value, "Faulty", "did not converge");
    assert_error(&jit(value_and_grad(loss))(&input()).unwrap_err(), ErrorKind::Value, "Faulty", "did not converge");
}

#[test]
fn a_panic_in_the_forward_pass_is_an_error() {
    for (fault, text) in [(Fault::KernelPanics, "the kernel gave up"), (Fault::InferPanics, "infer gave up")] {
        assert_error(&failure(input().faulty(fault)), ErrorKind::General, "Faulty", text);
        assert_error(&jit(|x: &Tensor| x.faulty(fault))(&input()).unwrap_err(), ErrorKind::General, "Faulty", text);
    }
}

#[test]
fn a_rules_error_keeps_its_kind_and_spares_the_forward_pass() {
    assert_eq!(values(&input().faulty(Fault::RuleFails)), [1.5, 2.5]);
    assert_gradient_fails(Fault::RuleFails, ErrorKind::Value, "bad axis");
}

#[test]
fn a_panic_in_a_rule_is_an_error() {
    assert_gradient_fails(Fault::RulePanics, ErrorKind::General, "the rule gave up");
}

#[test]
fn a_gradient_of_the_wrong_shape_is_an_error() {
    assert_gradient_fails(Fault::WrongShape, ErrorKind::Value, "`x`");
}
