//! The five steps of resolution. The policy belongs to the process, so each test keeps to its own primitives.

use bprop::__bindings::{register_python_bprop, remove_python_bprop};
use bprop::prelude::*;
use bprop::{BpropHandle, Source, allow, can_expand, deny, resolve, with_override};

fn source(name: &str) -> Source {
    resolve(name).unwrap().source()
}

/// A rule that gives each input `factor` times dout.
fn scaling(name: &str, factor: f64) -> BpropHandle {
    BpropHandle::new(name, move |ib| Ok(vec![(ib.douts()[0] * factor).into(); ib.inputs().len()]))
}

#[test]
fn the_first_step_that_applies_wins() {
    let both = || [source("Mul"), source("MatrixSolve")];
    assert_eq!(both(), [Source::Native, Source::Fallback]);
    for name in ["Mul", "MatrixSolve"] {
        register_python_bprop(scaling(name, 1.0)).unwrap();
    }
    assert_eq!(both(), [Source::Native, Source::Python]);
    allow("MatrixSolve").unwrap();
    assert_eq!(both(), [Source::Native, Source::Native]);

    let (outer, inner) = (scaling("Mul", 1.0), scaling("Mul", 2.0));
    let chosen = with_override(&outer, || with_override(&inner, || (both(), resolve("Mul").unwrap())));
    assert_eq!(chosen.0, [Source::Override, Source::Native]);
    let slope = || grad(|x: &Tensor| x * 5.0)(&Tensor::scalar(1.0)).unwrap().item::<f64>().unwrap();
    assert_eq!(with_override(&outer, || [slope(), with_override(&inner, slope), slope()]), [1.0, 2.0, 1.0]);
    assert!(std::panic::catch_unwind(|| with_override(&scaling("Mul", 1.0), || panic!("leaves the scope"))).is_err());
    assert_eq!((source("Mul"), slope()), (Source::Native, 5.0));

    deny("MatrixSolve").unwrap();
    assert_eq!((source("MatrixSolve"), can_expand("MatrixSolve")), (Source::Python, false));
    assert_eq!(with_override(&scaling("MatrixSolve", 1.0), || source("MatrixSolve")), Source::Override);
}

#[test]
fn cached_plans_honour_each_change() {
    let f = grad(|x: &Tensor| x.sin());
    let compiled = jit(&f);
    let slopes = || [f(&Tensor::scalar(0.0)), compiled(&Tensor::scalar(0.0))].map(|slope| slope?.item::<f64>());
    let assert_opted_out = || {
        for message in slopes().map(|slope| slope.unwrap_err().to_string()) {
            assert!(message.starts_with("Sin") && message.contains("opted out by `deny`"), "{message}");
        }
    };
    assert_eq!(slopes().map(Result::unwrap), [1.0; 2]);
    deny("Sin").unwrap();
    assert_opted_out();
    register_python_bprop(scaling("Sin", 3.0)).unwrap();
    assert_eq!(slopes().map(Result::unwrap), [3.0; 2]);
    remove_python_bprop("Sin").unwrap();
    assert_opted_out();
}

#[test]
fn some_primitives_need_no_rule_and_unknown_ones_are_refused() {
    assert_eq!(source("Greater"), Source::None);
    for result in [allow("Nope"), deny("Nope"), resolve("Nope").map(drop)] {
        assert!(result.unwrap_err().to_string().contains("`Nope`"));
    }
}

#[test]
fn the_sparse_primitives_work_in_both_tiers() {
    let dout = Tensor::from_vec([3, 2], vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    let gradients = |x: &Tensor| {
        let of = |lookup: &dyn Fn(&Tensor) -> Tensor| vjp(lookup, x)?.1.row_sparse().apply_once(&dout);
        let gathered = of(&|x| x.sparse_gather(Tensor::from([2i64, 0, 2]), 0))?;
        Ok([gathered, of(&|x| x.embedding_lookup(Tensor::from([5i64, 3, 4]), 4))?])
    };
    let compiled = jit(gradients);
    let is_sparse = |name: &str| {
        ["CSR", "COO", "Ragged", "ParallelResize", "SparseGatherV2", "Embedding"].iter().any(|part| name.contains(part))
    };
    let listed: Vec<_> =
        bprop::declarations().iter().filter(|one| is_sparse(one.name()) && !can_expand(one.name())).collect();
    assert_eq!(listed.len(), 17);
    for tier in [Source::Fallback, Source::Native] {
        for both in [gradients(&dout), compiled(&dout)].map(Result::unwrap) {
            assert!(both.iter().all(|gradient| gradient.is_row_sparse() == (tier == Source::Fallback)));
            let dense = both.map(|gradient| gradient.to_dense().to_vec::<f64>().unwrap());
            assert_eq!(dense, [[3.0, 4.0, 0.0, 0.0, 6.0, 8.0], [5.0, 6.0, 1.0, 2.0, 0.0, 0.0]]);
        }
        for primitive in &listed {
            assert_eq!(source(primitive.name()), tier, "{primitive}");
            primitive.check(1).unwrap();
            allow(primitive.name()).unwrap();
        }
    }
}
