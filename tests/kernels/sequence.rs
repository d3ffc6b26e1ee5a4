//! Attention, recurrences and alignments, against their formulas.

use bprop::v2::prelude::*;

use crate::twins::assert_twins;

#[test]
fn attention_continues_across_tiles_and_groups() {
    let (queries, keys) = (101, 70);
    let shapes = [[1, 4, queries, 3], [1, 2, keys, 3], [1, 2, keys, 2], [1, 1, queries, keys]];
    let inputs = shapes.map(|shape| Sample::floats(shape).cast(DType::F32));
    for causal in [false, true] {
        let future = Tensor::full(DType::F64, [queries, keys], if causal { f64::NEG_INFINITY } else { 0.0 }).triu(1);
        let plain = |x: &[Tensor]| {
            let [key, value] = [&x[1], &x[2]].map(|shared| shared.repeat_interleave(2usize, Some(1)));
            (x[0].matmul(key.t()) * 0.5 + &x[3] + &future).softmax(-1).matmul(value)
        };
        let attention = FlashAttentionScore { scale_value: Some(0.5), causal };
        assert_twins(|x| attention.call((&x[0], &x[1], &x[2], &x[3])), plain, &inputs);
    }
}

#[test]
fn recurrent_layers_continue_across_tasks_and_panels() {
    let (batch, units, absent) = (25, 33, None::<Tensor>);
    let inputs = |gates: usize| {
        let shapes =
            [&[3, batch, 2][..], &[gates * units, 2], &[gates * units, units], &[gates * units], &[batch, units]];
        shapes.map(|shape| Sample::within(shape, -0.5..0.5))
    };
    let plain = |x: &[Tensor], step: &dyn Fn(Tensor, Tensor, &mut [Tensor; 2])| {
        let mut state = [x[4].clone(), x[4].clone()];
        let states = x[0].unstack(0).into_iter().map(|input| {
            step(input.matmul(x[1].t()), state[0].matmul(x[2].t()) + &x[3], &mut state);
            state[0].clone()
        });
        Tensor::stack(states.collect::<Vec<_>>(), 0) + &state[1]
    };
    let lstm = |x: &[Tensor]| {
        let (y, _, c_n) = x[0].lstm(&x[1], &x[2], &absent, &x[3], &x[4], &x[4]);
        y + c_n
    };
    let lstm_step = |a: Tensor, b: Tensor, [h, c]: &mut [Tensor; 2]| {
        let [i, f, g, o] = (a + b).split(1, 4usize).array();
        *c = f.sigmoid() * &*c + i.sigmoid() * g.tanh();
        *h = o.sigmoid() * c.tanh();
    };
    assert_twins(lstm, |x| plain(x, &lstm_step), &inputs(4));
    let gru_step = |a: Tensor, b: Tensor, [h, _]: &mut [Tensor; 2]| {
        let [a, b] = [a, b].map(|all| all.split(1, 3usize));
        *h = (&a[2] + (&a[0] + &b[0]).sigmoid() * &b[2]).tanh().lerp(&*h, (&a[1] + &b[1]).sigmoid());
    };
    assert_twins(|x| x[0].gru(&x[1], &x[2], &absent, &x[3], &x[4]).0 + &x[4], |x| plain(x, &gru_step), &inputs(3));
}

#[test]
fn a_scan_with_a_constant_factor_of_one_is_a_running_sum() {
    for (shape, reverse) in [([1100, 31, 1], false), ([37, 31, 33], true)] {
        let scan = |x: &[Tensor]| LinearScan { axis: 1, reverse }.call((1.0, &x[0], &x[1]));
        let sum =
            |x: &[Tensor]| CumSum { axis: 1, exclusive: false, reverse }.call::<Tensor>(&x[0]) + x[1].expand_dims(1);
        assert_twins(scan, sum, &[Sample::floats(shape), Sample::floats([shape[0], shape[2]])]);
    }
}

/// With equal logits all paths are equally likely, so a loss counts them. Each alone underflows.
#[test]
fn long_alignments_count_their_paths() {
    let (steps, labels) = (700, 9);
    let choices = |n: usize, k: usize| (0..k).map(|at| ((n - at) as f64 / (at + 1) as f64).ln()).sum::<f64>();
    let targets = Tensor::arange(DType::I64, 0, labels, 1).floor_mod(2).reshape([1, labels]) + 1.0;
    let [frames, count] = [steps, labels].map(|length| Tensor::from([length as i64]));
    let ctc = Tensor::full(DType::F64, [steps, 1, 3], -2.0).ctc_loss(&targets, &frames, &count, LossReduction::Sum);
    let transducer = Tensor::zeros(DType::F64, [1, steps, labels + 1, 3]).rnnt_loss(&targets, &frames, &count);
    let expected = [
        2.0 * steps as f64 - choices(steps + labels, 2 * labels),
        3f64.ln() * (steps + labels) as f64 - choices(steps + labels - 1, labels),
    ];
    for (found, expected) in [ctc, transducer].into_iter().zip(expected) {
        assert!((found.item::<f64>().unwrap() - expected).abs() < 1e-9, "{found} is not {expected}");
    }
}

#[test]
fn the_cross_entropy_continues_across_blocks() {
    let (rows, classes) = (900, 23);
    let labels = Tensor::from(crate::rearranged::indices(1, rows, -1..classes as i64));
    let inputs = [Sample::floats([rows, classes]), Sample::within([classes], 0.5..2.0)];
    for label_smoothing in [0.0, 0.3] {
        let loss = CrossEntropyLoss { reduction: LossReduction::None, ignore_index: -1, label_smoothing };
        let shares = labels.one_hot(1.0 - label_smoothing, 0.0, classes) + label_smoothing / classes as f64;
        let plain = |x: &[Tensor]| labels.less(0).select(0.0, -(x[0].log_softmax(1) * &shares * &x[1]).sum_over(1));
        assert_twins(|x| loss.call((&x[0], &labels, &x[1])), plain, &inputs);
    }
}
