//! A user's primitives on sparse tensors and parameters, and those that only hand an input on.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bprop::inspect::profile;
use bprop::prelude::*;
use bprop::v2::kernel::arrays::{Array, Handover, Part, contents_of, part_of, sparse_of};
use bprop::{ErrorKind, SparseFormat};

use crate::{assert_error, failure, gradient, values};

/// The COO matrix with this diagonal.
#[primitive(inputs(x))]
struct SparseDiagonal;

#[forward]
impl SparseDiagonal {
    fn infer(x: &Abstract) -> Result<Abstract> {
        sparse_of(SparseFormat::Coo, &[x.size(); 2], &[x, &Abstract::new(DType::I64, [x.size(), 2])])
    }

    fn array_kernel(x: &Array) -> Result<Array> {
        let count = x.meta().size();
        let points = Array::from_vec([count, 2].into(), (0..2 * count as i32).map(|at| at / 2).collect())?;
        Array::from_parts(SparseFormat::Coo, &[count; 2], &[x, &points])
    }
}

#[bprop("SparseDiagonal")]
fn sparse_diagonal(dout: Node) -> Grads {
    Grads { x: dout }
}

#[primitive(inputs(x), sparse_inputs)]
struct Entries;

#[forward]
impl Entries {
    fn handover(x: &Abstract) -> Handover {
        if x.sparse_format().is_some() { Handover::Parts } else { Handover::Input }
    }

    fn infer(x: &Abstract) -> Result<Abstract> {
        part_of(x, SparseFormat::Coo, Part::Values)
    }

    fn array_kernel(x: &Array) -> Result<Array> {
        x.part(Part::Values)
    }
}

#[bprop("Entries")]
fn entries(dout: Node) -> Grads {
    Grads { x: dout }
}

#[test]
fn a_sparse_tensor_is_made_and_taken_apart() {
    let x = Tensor::from([2.0, 3.0]);
    assert_eq!(values(&x.sparse_diagonal().to_dense()), [2.0, 0.0, 0.0, 3.0]);
    assert_eq!(values(&gradient(|x: &Tensor| x.sparse_diagonal().entries().square(), &x)), [4.0, 6.0]);
    assert_error(&failure(x.reshape([2, 1]).sparse_diagonal()), ErrorKind::Value, "SparseDiagonal", "shape [2]");
    let rows = Tensor::from([0]).row_tensor(Tensor::from([1.0]), [2]);
    assert_error(&failure(rows.entries()), ErrorKind::Type, "Entries", "must be a COO tensor");
}

#[test]
fn a_call_that_hands_its_input_on_is_left_out() {
    let (_, profile) = profile(|| jit(|x: &Tensor| Ok(x.sin().entries().exp()))(&Tensor::from([1.0, 2.0])).unwrap());
    assert_eq!(profile.entries().iter().map(|entry| entry.primitives()).collect::<Vec<_>>(), [["Sin", "Exp"]]);
}

#[primitive(inputs(parameter, value), no_grad(parameter, value), effects)]
struct Swap;

#[forward]
impl Swap {
    fn infer(parameter: &Abstract, _value: &Abstract) -> Result<Abstract> {
        contents_of(parameter)
    }

    fn array_kernel(parameter: &Array, value: &Array) -> Result<Array> {
        let old = parameter.load()?;
        parameter.store(value).map(|_| old)
    }
}

#[test]
fn a_parameter_is_read_and_written_in_order() {
    let cell = Tensor::from([1.0]).to_parameter();
    let twice = jit(|x: &Tensor| Ok((cell.swap(x), cell.swap(x * 2.0))));
    let (first, second) = twice(&Tensor::from([5.0])).unwrap();
    assert_eq!([first, second, cell.load()].map(|x| values(&x)[0]), [1.0, 5.0, 10.0]);
    assert_error(&failure(cell.swap(Tensor::from([1, 2]))), ErrorKind::Value, "Swap", "cannot store i32[2]");
    assert_error(&failure(cell.load().swap(1.0)), ErrorKind::Type, "Swap", "takes a parameter");
}

static SEEN: AtomicUsize = AtomicUsize::new(0);

#[primitive(inputs(x), no_grad(x), effects)]
struct Tally;

#[forward]
impl Tally {
    fn array_kernel(x: &Array) -> Result<()> {
        ensure!(x.meta().rank() == 1, Value, "takes a vector");
        SEEN.fetch_add(x.meta().size(), Relaxed);
        Ok(())
    }
}

#[test]
fn a_kernel_without_infer_watches_its_input_go_by() {
    let watched = jit(|x: &Tensor| Ok(x.tally() + 1.0));
    assert_eq!(values(&watched(&Tensor::from([1.0, 2.0])).unwrap()), [2.0, 3.0]);
    assert_eq!(SEEN.load(Relaxed), 2);
    assert_error(&failure(Tensor::scalar(1.0).tally()), ErrorKind::Value, "Tally", "takes a vector");
}

#[primitive(inputs(x), no_grad(x))]
struct Misuse {
    way: usize,
}

#[forward]
impl Misuse {
    fn infer(x: &Abstract) -> Abstract {
        x.clone()
    }

    fn array_kernel(&self, x: &Array) -> Result<Array> {
        let mut sum = x.clone();
        match self.way {
            0 => Ok(Array::zeros(x.meta().with_shape([9]))),
            1 => x.part(Part::Indices),
            2 => x.load(),
            3 => x.joined(x),
            4 => Array::from_parts(SparseFormat::Csr, &[2, 2], &[x]),
            5 => sum.add_scaled(&Array::zeros(x.meta().with_shape([9])), 1.0).map(|()| sum),
            _ => sum.add_scaled(x, 1.0).map(|()| sum),
        }
    }
}

#[test]
fn what_does_not_fit_an_array_is_an_error() {
    let causes = ["`infer` gives", "no parts", "not a parameter", "cannot join", "has 3 parts", "cannot add", "floats"];
    for (way, cause) in causes.into_iter().enumerate() {
        let error = failure(Tensor::from([1, 2]).misuse(way)).to_string();
        assert!(error.contains("Misuse") && error.contains(cause), "{error}");
    }
}

#[primitive(inputs(x), no_grad(x))]
struct Halves;

#[forward]
impl Halves {
    fn compose(x: Node) -> Node {
        Node::constant(&Tensor::full(x.dtype(), x.shape(), 0.5))
    }
}

#[primitive(inputs(x))]
struct Halved;

#[forward]
impl Halved {
    fn element(x: f64) -> f64 {
        x / 2.0
    }
}

#[bprop("Halved")]
fn halved(dout: Node) -> Grads {
    Grads { x: dout * dout.halves() }
}

#[test]
fn a_composition_that_reads_no_data_is_a_constant_in_a_rule() {
    let (_, tangent) = jvp(|x: &Tensor| x.halved(), &Tensor::from([1.0]), &Tensor::from([3.0])).unwrap();
    assert_eq!(values(&tangent), [1.5]);
}
