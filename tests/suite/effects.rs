//! Effects run once and in order, forward and backward.

use std::sync::Mutex;

use bprop::ErrorKind::Type;
use bprop::inspect::{Stage, draw};
use bprop::prelude::*;
use bprop::program::{io_monad, memory_monad};

use crate::support::*;

#[test]
fn loads_add_up_and_nothing_flows_through_a_store() {
    let f = |(w, stored): &(Tensor, Tensor)| {
        let a = Load.call((w, memory_monad()));
        w.assign(stored);
        &a * &a + Load.call((w, memory_monad().update_state(&a), io_monad()))
    };
    let step = value_and_grad(f);
    let (compiled, around_compiled) = (jit(&step), value_and_grad(jit(f)));
    for run in [&step as &dyn Fn(&_) -> _, &compiled, &around_compiled] {
        let w = scalar(2.0).to_parameter();
        assert_eq!(values(&run(&(w.clone(), scalar(5.0))).unwrap()), [9.0, 5.0, 0.0]);
        assert_eq!(values(&w.load()), [5.0]);
    }
    assert_fails(|w: &Tensor| w * 2.0, &scalar(1.0).to_parameter(), Type, &["Mul", "load"]);
}

#[test]
fn a_captured_parameter_is_never_stale() {
    let counter = scalar(0.0).to_parameter();
    let count = jit(|step: &Tensor| counter.assign(counter.load() + step));
    assert_eq!([1.0, 1.0, 5.0].map(|step| values(&count(&scalar(step)).unwrap())[0]), [1.0, 2.0, 7.0]);
}

#[test]
fn ordering_passes_no_gradient() {
    assert_gives(grad(|(x, z): &(Tensor, Tensor)| (x * x).depend(z * z)), &(scalar(3.0), scalar(4.0)), &[6.0, 0.0]);
    assert_gives(grad(|x: &Tensor| (x * x).depend(memory_monad().update_state(x.foo()))), &scalar(3.0), &[6.0]);
}

/// Notes its label when it runs, and the label's negation in the backward pass.
#[primitive(inputs(x), linear(x), effects, side_effect_backprop)]
struct Note {
    log: Payload<Mutex<Vec<i64>>>,
    label: i64,
}

#[forward]
impl Note {
    fn infer(x: &Abstract) -> Abstract {
        x.clone()
    }

    fn kernel(&self, x: In<f64>, mut y: Out<f64>) {
        self.log.lock().unwrap().push(self.label);
        y.copy_from_slice(&x);
    }
}

#[bprop("Note")]
fn note(log: Payload<Mutex<Vec<i64>>>, label: i64, dout: Node) -> Grads {
    Grads { x: dout.note(log, -label) }
}

#[test]
fn effects_are_never_merged_dropped_or_reordered() {
    let log = Payload::new(Mutex::new(Vec::new()));
    let f = |x: &Tensor| {
        let note = |x: &Tensor, label: i64| x.note(log.clone(), label);
        let (a, again) = (note(x, 1), note(x, 1));
        note(&scalar(0.0), 2);
        let b = cond(&x.greater(0.0), || note(x, 3), || note(x, 4))?;
        let c = while_loop(&b, |c| c.less(4.0), |c| note(&(c * 2.0), 5))?;
        Ok(note(x, 6) + c * a * again)
    };
    assert_gives(grad(f), &scalar(1.0), &[13.0]);
    assert_eq!(*log.lock().unwrap(), [1, 1, 2, 3, 5, 5, 6, -6, -5, -5, -3, -1, -1].repeat(3));
}

#[test]
fn print_has_a_backward_form() {
    let plan = draw(grad(|x: &Tensor| (x * x).print("square")), &scalar(3.0), Stage::Expanded).unwrap().to_string();
    let [forward, backward] =
        ["label=\"square\"", "label=\"gradient of square\""].map(|label| plan.find(label).unwrap());
    assert!(forward < backward, "{plan}");
}
