//! The checker tests what a primitive declares, and how its kernels treat their memory.

use bprop::ErrorKind::Value;
use bprop::check;
use bprop::ndarray::ArrayView2;
use bprop::prelude::*;

use crate::support::*;

/// Declares a primitive with one sample of these shapes, whose rule is that of its composition.
macro_rules! declare {
    ($name:ident $text:literal ($($options:tt)*) [$($shape:expr),*] $($function:item)*) => {
        #[primitive($($options)*, methods())]
        struct $name;

        #[forward]
        impl $name {
            $($function)*

            fn samples() -> Vec<Sample> {
                vec![Sample::new(Self, ($(Sample::floats($shape),)*))]
            }
        }

        const _: () = {
            #[bprop($text)]
            fn rule(ib: &Builder) -> Result<Grads> {
                ib.through_composition()
            }
        };
    };
}

declare!(Affine "Affine" (inputs(x), linear(x)) [[3]] fn compose(x: Node) -> Node { x + 1e-6 });
declare!(Rectified "Rectified" (inputs(x), linear(x)) [[3]] fn compose(x: Node) -> Node { x.relu() });
declare!(Jointly "Jointly" (inputs(x, y), linear(x, y)) [[3], [3]] fn compose(x: Node, y: Node) -> Node { x * y });
declare!(Difference "Difference" (inputs(x, y), neutral(x)) [[3], [3]] fn compose(x: Node, y: Node) -> Node { x - y });
declare!(Product "Product" (inputs(a, b), linear(a), linear(b)) [[3, 3], [3, 3]]
    fn compose(a: Node, b: Node) -> Node { a.matmul(b) }
    fn contracted_axes(&self) -> [i64; 2] { [0, 1] }
);
declare!(Reversing "Reversing" (inputs(x), separable(x)) [[3]]
    fn infer(x: &Abstract) -> Abstract { x.clone() }
    fn kernel<T: Real>(x: In<T>, mut y: Out<T>) { y.iter_mut().zip(x.iter().rev()).for_each(|(y, &x)| *y = x) }
    fn compose(x: Node) -> Node { x.reverse([0]) }
);
declare!(Overwriting "Overwriting" (inputs(x), adds_to_output) [[3]]
    fn infer(x: &Abstract) -> Abstract { x.clone() }
    fn kernel<T: Real>(x: In<T>, mut y: Out<T>) { y.copy_from_slice(&x) }
    fn compose(x: Node) -> Node { x }
);
declare!(WholeVectors "WholeVectors" (inputs(x)) [[8]]
    fn infer(x: &Abstract) -> Abstract { x.clone() }
    fn kernel<T: Real>(x: In<T>, mut y: Unfilled<T>) { y[..x.len() / 8 * 8].copy_from_slice(&x[..x.len() / 8 * 8]) }
    fn compose(x: Node) -> Node { x }
);
declare!(InMemoryOrder "InMemoryOrder" (inputs(x)) [[2, 3]]
    fn infer(x: &Abstract) -> Abstract { x.clone() }
    fn kernel<T: Real>(x: ArrayView2<T>, mut y: Out<T>) {
        let ordered = if x.strides()[0] < x.strides()[1] && x.len() > 1 { x.t() } else { x.view() };
        y.iter_mut().zip(ordered).for_each(|(y, &x)| *y = x);
    }
    fn compose(x: Node) -> Node { x }
);

/// The position of each element, but for the first. It has no gradient.
#[primitive(inputs(x), no_grad(x), methods())]
struct Positions;

#[forward]
impl Positions {
    fn infer(x: &Abstract) -> Abstract {
        x.with_dtype(DType::I64)
    }

    fn kernel<T: Real>(_x: In<T>, mut y: Unfilled<i64>) {
        (1..y.len()).for_each(|at| y[at] = at as i64);
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, Sample::floats([3]))]
    }
}

#[test]
fn false_declarations_are_refused() {
    assert_refused(check(Affine), Value, &["`linear(x)`", "for zeros"]);
    assert_refused(check(Rectified), Value, &["`linear(x)`", "for a sum"]);
    assert_refused(check(Jointly), Value, &["`linear(x, y)`"]);
    assert_refused(check(Difference), Value, &["`neutral(x)`"]);
    assert_refused(check(Product), Value, &["`contracted_axes`"]);
    assert_refused(check(Reversing), Value, &["`separable`"]);
    assert_refused(check(Overwriting), Value, &["`adds_to_output`"]);
}

#[test]
fn kernels_that_misread_or_skip_elements_are_refused() {
    assert_refused(check(WholeVectors), Value, &["unwritten"]);
    assert_refused(check(Positions), Value, &["unwritten"]);
    assert_refused(check(InMemoryOrder), Value, &["on strided tensors"]);
}

/// Twice its input, but for the mistake that it is told to make.
#[primitive(inputs(x), methods())]
struct Doubling {
    mixes_rows: bool,
    skips_last: bool,
}

#[forward]
impl Doubling {
    fn row_kernel<T: Real>(&self, x: &[T], y: &mut [T], length: usize) {
        let offset = if self.mixes_rows { T::of((x.len() / length) as f64) } else { T::ZERO };
        let count = x.len() - usize::from(self.skips_last);
        y[..count].iter_mut().zip(x).for_each(|(y, &x)| *y = x + x + offset);
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { mixes_rows: false, skips_last: false }, Sample::floats([2, 3]))]
    }
}

#[bprop("Doubling")]
fn doubling(dout: Node) -> Grads {
    Grads { x: dout * 2.0 }
}

#[bprop("Doubling", scoped)]
fn by_a_careless_kernel(dout: Node) -> Grads {
    Grads { x: Doubling { mixes_rows: false, skips_last: true }.call(dout) }
}

#[test]
fn row_kernels_are_tested_in_rules_too() {
    let right = || check(Doubling { mixes_rows: false, skips_last: false });
    right().unwrap();
    assert_refused(check(Doubling { mixes_rows: true, skips_last: false }), Value, &["for a row alone"]);
    assert_refused(check(Doubling { mixes_rows: false, skips_last: true }), Value, &["unwritten"]);
    assert_refused(bprop::with_override(&by_a_careless_kernel(), right), Value, &["unwritten"]);
}

declare!(Fussy "Fussy" (inputs(x), linear(x)) [[1, 2]]
    fn infer(x: &Abstract) -> Abstract { x.clone() }
    fn kernel<T: Real>(x: ArrayView2<T>, mut y: Out<T>) -> Result<()> {
        let x = x.as_slice().filter(|x| !x.contains(&T::ZERO)).ok_or_else(|| error!(Value, "takes no gaps or zeros"))?;
        y.copy_from_slice(x);
        Ok(())
    }
    fn compose(x: Node) -> Node { x }
);

#[test]
fn a_kernel_may_refuse_what_the_checker_makes_up() {
    let notes = bprop::v2::Checker::new().primitive(Fussy).unwrap().to_string();
    assert!(notes.contains("on strided or broadcast tensors it gives") && notes.contains("on other numbers it gives"));
}
