//! The example `data_parallel`.

#[allow(dead_code, reason = "it is a program of its own")]
#[path = "../../../examples/data_parallel.rs"]
mod example;

use bprop::prelude::*;
use example::classifier::{Classifier, Digits};

use super::*;
use crate::support::values;

const STEPS: usize = 5;

#[test]
fn the_weights_are_those_of_one_process_on_the_whole_batch() {
    let (mut trained, (rank, ranks)) = (Vec::new(), place());
    let bytes = || World::join().unwrap().traffic().bytes as usize;
    let before = bytes();
    let sent = messages(|| trained = values(&example::train(STEPS).unwrap()));
    assert_eq!(sent, if ranks > 1 { 1 + STEPS as u64 } else { 0 }, "one for the number of rows, and one in each step");
    assert_eq!(bytes() - before, if ranks > 1 { 8 + STEPS * 38_440 } else { 0 });

    let all = Tensor::from(trained.clone()).all_gather().to_vec::<f64>().unwrap();
    assert!(all.chunks(trained.len()).all(|other| other == trained), "the copies have drifted apart");
    if rank == 0 {
        let ((mut model, mut sgd), whole) = (Classifier::untrained(), Digits::training(0, 1).unwrap());
        let distance = |model: &Classifier| {
            values(model).iter().zip(&trained).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap()
        };
        assert!(distance(&model) > 1e-2);
        for _ in 0..STEPS {
            let gradient = value_and_grad_with(Classifier::loss)(&model, &whole).unwrap().1;
            sgd.step(&mut model, &gradient).unwrap();
        }
        assert!(distance(&model) < 1e-6, "{}", distance(&model));
    }
}
