//! The anomaly mode, whose messages must be the same in every engine.

use bprop::inspect::detect_anomalies;
use bprop::prelude::*;
use bprop::{BpropHandle, Outcome, with_override};

use crate::snapshots::assert_snapshot;
use crate::support::{assert_gives, in_every_engine, scalar, values};

#[track_caller]
fn message<P: Tree, O: Outcome>(f: impl Fn(&P) -> O + Sync, at: &P) -> String {
    let results = detect_anomalies(|| in_every_engine(f, at));
    let [eager, compiled, unsimplified] = results.map(|result| result.err().expect("an anomaly").to_string());
    assert_eq!((&eager, &eager), (&compiled, &unsimplified));
    eager
}

const ROOT_LINE: u32 = line!() + 2;
fn root(x: &Tensor) -> Tensor {
    x.sqrt()
}

fn masked_root(x: &Tensor) -> Tensor {
    x.greater(0.0).select(root(x), 0.0).sum()
}

#[track_caller]
fn assert_blames_root(message: &str, words: &str) {
    let call = format!("(called at {}:{ROOT_LINE})", file!());
    assert!(message.starts_with("Sqrt: ") && message.contains(words) && message.ends_with(&call), "{message}");
}

#[test]
fn each_kind_has_its_message() {
    let (matrix, zero, one) = (Tensor::from_vec([2, 2], vec![4.0, 1.0, -1.0, 0.0]), scalar(0.0), scalar(1.0));
    let messages = [
        ("forward", message(grad(masked_root), &matrix)),
        ("backward", message(grad(masked_root), &Tensor::from([4.0, 0.0]))),
        ("in the data", message(|x: &Tensor| x * 2.0, &Tensor::from([1.0, f64::NAN]))),
        ("one of several outputs", message(|x: &Tensor| x.top_k(1).0, &Tensor::from([1.0, f64::INFINITY]))),
        ("in a seed", message(|x: &Tensor| vjp(|x: &Tensor| x.sin(), x)?.1.apply(&scalar(f64::NAN)), &one)),
        ("in a sum", message(grad(|x: &Tensor| x * 1e308 + x * 1.5e308), &zero)),
        ("forward derivative", message(|x: &Tensor| jvp(root, x, &one), &zero)),
        ("second order", message(grad(grad(root)), &scalar(1e-320))),
    ];
    assert_snapshot("anomalies.txt", &messages.map(|(kind, message)| format!("{kind}\n  {message}\n")).concat());
}

#[test]
fn it_names_the_line_of_the_call_and_of_the_rule() {
    let rule = bprop::resolve("Sqrt").unwrap().handle().unwrap().location().to_string();
    assert_blames_root(&message(masked_root, &scalar(-1.0)), "NaN in the output");
    assert_blames_root(
        &message(grad(root), &scalar(0.0)),
        &format!("inf in the gradient of `x`, by the rule at {rule} "),
    );
    let error = detect_anomalies(|| jit(grad(root))(&scalar(0.0))).unwrap_err();
    assert_eq!((error.primitive(), error.location().unwrap().line()), (Some("Sqrt"), ROOT_LINE));

    let (line, broken) = (line!(), BpropHandle::new("Sqrt", |ib| Ok(vec![(ib.douts()[0] / 0.0).into()])));
    let overridden = with_override(&broken, || message(grad(root), &scalar(1.0)));
    assert_blames_root(&overridden, &format!("by the rule at {}:{line} ", file!()));
}

#[test]
fn it_tells_equal_calls_apart() {
    let twice = |x: &Tensor| (x + 1.0).sqrt() + root(x) + (x + 2.0).sqrt();
    assert_blames_root(&message(grad(twice), &scalar(0.0)), "gradient");
}

#[test]
fn it_holds_in_branches_loops_and_scans() {
    let branch = |x: &Tensor| cond(&x.less(1.0), || root(x), || x.log());
    let countdown = |x: &Tensor| {
        let step = |(x, sum): &(Tensor, Tensor)| (x - 1.0, sum + root(&(x - 1.0)));
        Ok(while_loop(&(x.clone(), scalar(0.0)), |state| state.0.greater(0.0), step)?.1)
    };
    let scanned = |xs: &Tensor| Ok(scan(&scalar(0.0), xs, |sum, x| (sum + root(x), ()))?.0);
    for (at, words) in [(0.0, "gradient of `x`"), (-0.5, "NaN in the output")] {
        assert_blames_root(&message(grad(branch), &scalar(at)), words);
        assert_blames_root(&message(grad(countdown), &scalar(at + 3.0)), words);
        assert_blames_root(&message(grad(scanned), &Tensor::from([1.0, at, 4.0])), words);
    }
    // The arm that does not run has an anomaly.
    detect_anomalies(|| assert_gives(grad(|x: &Tensor| cond(&x.less(0.0), || -x, || root(x))), &scalar(-1.0), &[-1.0]));
}

#[test]
fn it_holds_where_shapes_depend_on_data() {
    let of_some = |x: &Tensor| root(&x.masked_select(x.less(5.0))).sum();
    assert_blames_root(&message(grad(of_some), &Tensor::from([9.0, 1.0, -1.0])), "NaN at [1] in the output");
    assert_blames_root(&message(grad(of_some), &Tensor::from([9.0, 1.0, 0.0])), "inf at [1] in the gradient");
}

#[test]
fn it_holds_in_a_checkpoint_and_in_sparse_tensors() {
    assert_blames_root(&message(grad(bprop::checkpoint(root)), &scalar(0.0)), "inf in the gradient of `x`");
    let lookup = |table: &Tensor| root(&table.gather(Tensor::from([2i64, 0]), 0)).sum();
    assert_blames_root(&message(grad(lookup), &Tensor::from([0.0, -1.0, 4.0])), "inf at [1] in the gradient");
    let rows = |values: &Tensor| Tensor::from([2i64, 0]).row_tensor(values, [3]);
    assert!(message(rows, &Tensor::from([1.0, f64::NAN])).contains("NaN at [1] of the stored values"));
}

#[test]
fn it_holds_in_mixed_higher_orders() {
    let (tiny, one) = (scalar(1e-320), scalar(1.0));
    assert_blames_root(&message(|x: &Tensor| jvp(grad(root), x, &one), &tiny), "forward derivative");
    assert_blames_root(&message(grad(|x: &Tensor| Ok(jvp(root, x, &one)?.1)), &tiny), "in its rule");
    assert_blames_root(&message(grad(grad(grad(root))), &scalar(1e-200)), "in its rule");
    assert_blames_root(&message(grad(jit(root)), &scalar(0.0)), "gradient of `x`");
}

#[test]
fn what_was_made_before_honours_it_and_is_unchanged_after() {
    let (step, zero) = (jit(grad(root)), scalar(0.0));
    assert_eq!(values(&step(&zero).unwrap()), [f64::INFINITY]);
    assert_blames_root(&detect_anomalies(|| step(&zero)).unwrap_err().to_string(), "gradient");
    assert_eq!(values(&step(&zero).unwrap()), [f64::INFINITY]);

    let (_, pullback) = vjp(root, &zero).unwrap();
    assert_blames_root(&detect_anomalies(|| pullback.apply(&scalar(1.0))).unwrap_err().to_string(), "gradient");
    assert_eq!(values(&pullback.apply(&scalar(1.0)).unwrap()), [f64::INFINITY]);
}

#[test]
fn what_a_rule_masks_or_nobody_needs_is_no_anomaly() {
    // The rule of `Pow` raises 0 to the power of -1 on the way, and the gradient of the exponent would be NaN.
    detect_anomalies(|| {
        assert_gives(
            grad(|x: &Tensor| x.pow(Tensor::from([0.0, 2.0])).sum()),
            &Tensor::from([0.0, -3.0]),
            &[0.0, -6.0],
        );
        assert_gives(grad(|x: &Tensor| x.minimum(f64::INFINITY)), &scalar(1.0), &[1.0]);
    });
}

#[test]
fn every_rule_still_passes_its_check() {
    let failures = |declaration: &&bprop::Declaration| {
        let is_built_in = declaration.module().starts_with("bprop_");
        is_built_in
            .then(|| {
                detect_anomalies(|| bprop::v2::Checker::new().order(1).given_shapes_only().declared(declaration)).err()
            })
            .flatten()
    };
    let failures: Vec<_> = bprop::declarations().iter().filter_map(failures).collect();
    assert!(failures.is_empty(), "{failures:#?}");
}
