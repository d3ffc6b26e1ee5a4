//! The effects of a rule run once for each call, in the reverse order of the calls, whatever the data flow allows.

use std::sync::Mutex;

use bprop::prelude::*;

use crate::support::*;

type Log = Payload<Mutex<Vec<i64>>>;

/// Notes its label.
#[primitive(inputs(x), no_grad(x), effects)]
struct Jot {
    log: Log,
    label: i64,
}

#[forward]
impl Jot {
    fn infer(x: &Abstract) -> Abstract {
        x.clone()
    }

    fn kernel(&self, x: In<f64>, mut y: Out<f64>) {
        self.log.lock().unwrap().push(self.label);
        y.copy_from_slice(&x);
    }
}

/// Declares an identity without effects, which may be shared or fused. Its rule's effects have results that nothing
/// uses, and the second does not even depend on `dout`.
macro_rules! probe {
    ($name:ident $text:tt $($option:ident)?) => {
        #[primitive(inputs(x), linear(x), methods() $(, $option)?)]
        struct $name {
            log: Log,
            label: i64,
        }

        #[forward]
        impl $name {
            fn element<T: Real>(x: T) -> T {
                x
            }
        }

        const _: () = {
            #[bprop($text)]
            fn rule(log: Log, label: i64, dout: Node) -> Grads {
                dout.jot(log.clone(), label);
                dout.scalar_like(0.0).jot(log, -label);
                Grads { x: dout }
            }
        };
    };
}
probe!(Flagged "Flagged" side_effect_backprop);
probe!(Unflagged "Unflagged");

type Probe<'a> = &'a (dyn Fn(&Tensor, i64) -> Tensor + Sync);

/// Takes the slope at 1 in every engine, with and without `side_effect_backprop`.
#[track_caller]
fn assert_order(f: impl Fn(&Tensor, Probe) -> Result<Tensor> + Sync, slope: f64, labels: &[i64]) {
    let expected: Vec<i64> = labels.iter().flat_map(|&label| [label, -label]).collect();
    let log = Log::new(Mutex::default());
    let flagged = |x: &Tensor, label| Flagged { log: log.clone(), label }.call(x);
    let unflagged = |x: &Tensor, label| Unflagged { log: log.clone(), label }.call(x);
    for probe in [&flagged as Probe, &unflagged] {
        let f = |x: &Tensor| f(x, probe);
        let plainly = |x: &Tensor| bprop::program::without_simplification(|| jit(grad(f))(x));
        let runs: [&dyn Fn(&Tensor) -> _; 5] = [&grad(f), &jit(grad(f)), &plainly, &grad(jit(f)), &jit(grad(jit(f)))];
        // The second round finds the rules expanded and the programs compiled.
        for (engine, run) in runs.iter().enumerate().cycle().take(2 * runs.len()) {
            assert_eq!(values(&run(&scalar(1.0)).unwrap()), [slope], "engine {engine}");
            assert_eq!(std::mem::take(&mut *log.lock().unwrap()), expected, "engine {engine}");
        }
    }
}

#[test]
fn equal_calls_are_not_shared() {
    assert_order(|x, probe| Ok(probe(x, 1) * probe(x, 1)), 2.0, &[1, 1]);
}

#[test]
fn independent_chains_keep_the_order_in_which_they_were_written() {
    let f = |x: &Tensor, probe: Probe| {
        let (a, b, c) = (probe(x, 1), probe(x, 2), probe(x, 3));
        let (b, a) = (probe(&(b * 2.0 * 2.0), 4), probe(&a, 5));
        Ok(c + b + a)
    };
    assert_order(f, 6.0, &[5, 4, 3, 2, 1]);
}

#[test]
fn a_rule_runs_if_a_gradient_reaches_it_even_one_of_zero() {
    let f = |x: &Tensor, probe: Probe| {
        probe(x, 1);
        Ok(probe(x, 2) * 0.0 + probe(x, 3).stop_gradient() + probe(&scalar(1.0), 4) + probe(x, 5))
    };
    assert_order(f, 1.0, &[5, 2]);
}

#[test]
fn branches_and_loops() {
    let f = |x: &Tensor, probe: Probe| {
        let a = cond(&x.greater(0.0), || probe(x, 1), || probe(x, 2))?;
        let b = while_loop(&a, |b| b.less(4.0), |b| probe(&(b * 2.0), 3))?;
        let (c, _) = scan(&b, &Tensor::from([1.0, 1.0]), |c, step| (probe(c, 4) * probe(x, 5) * step, ()))?;
        Ok(probe(&c, 6))
    };
    assert_order(f, 12.0, &[6, 5, 4, 5, 4, 3, 3, 1]);
}

#[test]
fn a_compiled_program_runs_the_rule_of_a_value_that_only_the_other_branch_uses() {
    let log = Log::new(Mutex::default());
    let slope = grad(|x: &Tensor| {
        let [a, b]: [Tensor; 2] = [1, 2].map(|label| Flagged { log: log.clone(), label }.call(x));
        cond(&x.greater(0.0), || &a * 2.0, || &b * 3.0)
    });
    assert_gives(slope, &scalar(1.0), &[2.0]);
    assert_eq!(*log.lock().unwrap(), [&[1, -1][..], &[2, -2, 1, -1], &[2, -2, 1, -1]].concat());
}

#[test]
fn a_checkpoint_does_not_repeat_them() {
    let f = |x: &Tensor, probe: Probe| Ok(probe(&checkpoint(|x: &Tensor| probe(x, 2) * probe(x, 3))(&probe(x, 1))?, 4));
    assert_order(f, 2.0, &[4, 3, 2, 1]);
}
