//! Compiled loops and branches against the eager engine, which has neither flows nor register code.

use bprop::v2::prelude::*;
use fastrand::Rng;

use crate::support::*;

/// Four values of one shape.
type Values = Vec<Tensor>;

enum Step {
    /// Replaces a value by one of some formulas of two others.
    Set(usize, usize, [usize; 2]),
    Swap(usize, usize),
    Branch(usize, [Vec<Step>; 2]),
    /// Runs for as many trips as a value decides.
    While(usize, Vec<Step>),
    /// Scans over multiples of one value, and replaces it by a mixture of the rows of another.
    Scan(usize, [usize; 2], Vec<Step>),
}

fn random_steps(rng: &mut Rng, depth: usize) -> Vec<Step> {
    let step = |_| {
        let [a, b, c] = [(); 3].map(|()| rng.usize(..4));
        match rng.usize(..if depth == 0 { 4 } else { 7 }) {
            0..3 => Step::Set(a, rng.usize(..8), [b, c]),
            3 => Step::Swap(a, b),
            4 => Step::Branch(a, [(); 2].map(|()| random_steps(rng, depth - 1))),
            5 => Step::While(a, random_steps(rng, depth - 1)),
            _ => Step::Scan(1 + c, [a, b], random_steps(rng, depth - 1)),
        }
    };
    (0..3).map(step).collect()
}

fn formula(which: usize, x: &Tensor, y: &Tensor) -> Tensor {
    let n = x.shape()[0];
    match which {
        0 => (x * y).sin(),
        1 => x * 0.5 + y.mean(),
        2 => x.roll([1], Some(vec![0])) - y.tanh(),
        3 => Concat { axis: 0 }.call([y.slice([n as i64 - 1], [1]), x.slice([0], [n as i64 - 1])]) * x.cos(),
        4 => x.stop_gradient() * y.softmax(0),
        5 => x.reverse(0) * y.gather(x.argmax(0), 0).sin(),
        6 => x.greater(y).select(x, y * 0.5),
        _ => x.reshape([n, 1]).matmul(y.reshape([1, n]).slice([0, 0], [1, 1])).reshape([n]).tanh(),
    }
}

fn run(steps: &[Step], values: &Values) -> Result<Values> {
    let mut v = values.clone();
    for step in steps {
        match step {
            &Step::Set(target, which, [x, y]) => v[target] = formula(which, &v[x], &v[y]),
            &Step::Swap(a, b) => v.swap(a, b),
            Step::Branch(on, [a, b]) => {
                v = cond(&(v[*on].sum() * 7.0).sin().greater(0.0), || run(a, &v), || run(b, &v))?
            }
            Step::While(on, body) => {
                let limit = (v[*on].sum() * 5.0).cos() * 2.0 + 0.9;
                v = while_loop(&(scalar(0.0), v), |(n, _)| n.less(&limit), |(n, v)| Ok((n + 1.0, run(body, v)?)))?.1;
            }
            &Step::Scan(length, [from, shown], ref body) => {
                let weights = Tensor::from_vec([length, 1], (1..=length).map(|row| 1.0 / row as f64).collect());
                let step =
                    |v: &Values, row: &Tensor| Ok((run(body, &[&[&v[0] * row], &v[1..]].concat())?, v[shown].clone()));
                let rows;
                (v, rows) = scan(&v, &(&weights * v[from].cos()), step)?;
                v[from] = (rows * weights).mean_over(0);
            }
        }
    }
    Ok(v)
}

fn random_values(rng: &mut Rng, width: usize) -> Values {
    (0..4).map(|_| Tensor::from((0..width).map(|_| rng.f64() * 2.0 - 1.0).collect::<Vec<_>>())).collect()
}

#[track_caller]
fn assert_agrees<R: Tree>(f: impl Fn(&Values) -> Result<R> + Sync, at: &Values) {
    let (eager, compiled) = (values(&f(at).unwrap()), values(&jit(&f)(at).unwrap()));
    let scale = eager.iter().fold(1.0, |largest: f64, x| largest.max(x.abs())) * 100.0;
    let scaled = |all: Vec<f64>| all.into_iter().map(|x| x / scale).collect::<Vec<_>>();
    assert_close(&scaled(compiled), &scaled(eager));
}

/// Widths for single words, for vectors with and without padding, and for arrays.
fn for_random_programs(
    seeds: std::ops::Range<u64>,
    check: impl Fn(&(dyn Fn(&Values) -> Result<Tensor> + Sync), &Values, &Values),
) {
    for seed in seeds {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let (steps, width) = (random_steps(&mut rng, 2), [1, 2, 5, 16, 100, 300][seed as usize % 6]);
        let loss = |v: &Values| run(&steps, v).map(|v| (&v[0] * v[1].sin()).sum());
        check(&loss, &random_values(&mut rng, width), &random_values(&mut rng, width));
    }
}

#[test]
fn random_programs_have_their_eager_values_and_first_derivatives() {
    for_random_programs(0..48, |loss, at, along| {
        assert_agrees(value_and_grad(loss), at);
        assert_agrees(|at| jvp(loss, at, along), at);
        assert_close(&values(&grad(jit(loss))(at).unwrap()), &values(&grad(loss)(at).unwrap()));
    });
}

#[test]
fn random_programs_have_their_eager_second_derivatives_in_all_four_orders() {
    for_random_programs(100..118, |loss, at, along| {
        let slope = |at: &Values| Ok(jvp(loss, at, along)?.1);
        assert_agrees(|at| hvp(loss, at, along), at);
        assert_agrees(|at| jvp(grad(loss), at, along), at);
        assert_agrees(grad(slope), at);
        assert_agrees(|at| jvp(slope, at, along), at);
    });
}

#[test]
fn random_programs_have_their_eager_derivatives_for_a_batch() {
    for_random_programs(200..218, |loss, at, along| {
        let both: Values =
            at.iter().zip(along).map(|(a, b)| Concat { axis: 0 }.call([a.expand_dims(0), b.expand_dims(0)])).collect();
        let pushed = |at: &Values| vmap(|along| Ok(jvp(loss, at, along)?.1))(&both);
        let expected = [at, along].map(|along| values(&jvp(loss, at, along).unwrap().1)[0]);
        assert_close(&values(&jit(pushed)(at).unwrap()), &expected);
        // The pullback is traced before the batch is known.
        let pulled =
            |at: &Values| vjp(loss, at).and_then(|(_, back)| vmap(|dout| back.apply(dout))(&Tensor::from([1.0, -2.0])));
        assert_agrees(pulled, at);
        assert_agrees(grad(|both: &Values| Ok(vmap(loss)(both)?.sum())), &both);
    });
}

fn overshoot(base: &Tensor) -> Result<Tensor> {
    while_loop(&scalar(1.0), |power| power.less(100.0), |power| power * base)
}

#[test]
fn a_while_loop_has_higher_derivatives_and_a_hessian() {
    assert_gives(grad(grad(grad(overshoot))), &scalar(3.0), &[540.0]);
    assert_gives(grad(grad(grad(grad(overshoot)))), &scalar(3.0), &[360.0]);
    let of_product = |x: &Tensor| overshoot(&x.prod());
    assert_gives(hessian(of_product), &Tensor::from([1.0, 5.0]), &[750.0, 225.0, 225.0, 30.0]);
}

#[test]
fn what_no_gradient_reaches_gives_no_nan() {
    let untaken = |x: &Tensor| {
        let root = x.sqrt();
        cond(&x.greater(0.0), || &root * 2.0, || x * 3.0)
    };
    assert_gives(grad(untaken), &scalar(0.0), &[3.0]);
    assert_close(
        &values(
            &grad(|x: &Tensor| {
                jit(|(x, root): &(Tensor, Tensor)| cond(&x.greater(0.0), || root * 2.0, || x * 3.0))(&(
                    x.clone(),
                    x.sqrt(),
                ))
            })(&scalar(0.0))
            .unwrap(),
        ),
        &[3.0],
    );

    // The last trip takes a root of zero, which nothing uses.
    let step = |(a, b): &(Tensor, Tensor)| (a + b, (b * b - 1.0).sqrt());
    assert_gives(
        grad(|b: &Tensor| Ok(scan(&(scalar(0.0), b.clone()), &Tensor::from([0.0]), |state, _| (step(state), ()))?.0.0)),
        &scalar(1.0),
        &[1.0],
    );
    assert_gives(
        grad(|b: &Tensor| Ok(while_loop(&(scalar(0.0), b.clone()), |state| state.0.less(0.5), step)?.0)),
        &scalar(1.0),
        &[1.0],
    );

    // A loop without trips gives nothing to what its step captures.
    let unused = |x: &Tensor| {
        let root = x.sqrt();
        while_loop(x, |y| y.less(0.0), |y| y + &root)
    };
    assert_gives(grad(unused), &scalar(0.0), &[1.0]);
}

#[test]
fn a_loop_without_trips_runs_no_kernel_that_would_fail() {
    let f = |(x, index): &(Tensor, Tensor)| while_loop(&x.sum(), |y| y.less(0.0), |y| y + x.gather(index, 0));
    assert_gives(f, &(Tensor::from([1.0, 2.0]), Tensor::scalar(7i64)), &[3.0]);
    assert_fails(f, &(Tensor::from([-1.0, -2.0]), Tensor::scalar(7i64)), bprop::ErrorKind::Value, &["Gather", "7"]);
}

#[test]
fn a_weight_gets_one_product_and_a_table_its_rows() {
    let mut rng = Rng::with_seed(1);
    let mut draw =
        |shape: [usize; 2]| Tensor::from_vec(shape, (0..shape[0] * shape[1]).map(|_| rng.f64() - 0.5).collect());
    let at = vec![draw([24, 24]), draw([40, 24]), draw([2, 24])];
    let loss = |v: &Values| {
        let step = |h: &Tensor, row: &Tensor| {
            ((h.matmul(&v[0]) + v[1].gather(row, 0) * v[1].gather(row + 1i64, 0)).tanh(), ())
        };
        Ok(scan(&v[2], &Tensor::from([3i64, 38, 3, 0, 17]), step)?.0.square().sum())
    };
    assert_agrees(grad(loss), &at);
    assert_agrees(|v| hvp(loss, v, &at), &at);
    let slope = jit(grad(loss));
    let (_, profile) = bprop::inspect::profile(|| slope(&at));
    let products = profile.entries().iter().filter(|entry| entry.primitives() == ["MatMul"]);
    assert_eq!(products.map(|entry| entry.calls()).sum::<u64>(), 5 + 5 + 1);
}

#[test]
fn a_checkpointed_scan_is_the_scan() {
    for length in [0, 1, 3, 4, 11, 16] {
        let at = vec![
            Tensor::from([0.3, -0.2]),
            Tensor::from_vec([length, 2], (0..2 * length).map(|at| at as f64 / 9.0).collect()),
        ];
        let step = |state: &Tensor, x: &Tensor| ((state * x + 0.5).sin(), state.prod());
        let loss = |(last, rows): (Tensor, Tensor)| last.sum() + rows.cumsum(0).square().sum();
        let expected = values(&value_and_grad(|v: &Values| scan(&v[0], &v[1], step).map(loss))(&at).unwrap());
        assert_gives(value_and_grad(|v: &Values| checkpointed_scan(&v[0], &v[1], step).map(loss)), &at, &expected);
    }
}

#[test]
fn groups_read_through_pads_and_concatenations() {
    let mut rng = Rng::with_seed(2);
    let at = vec![Tensor::from_vec([90, 131], (0..90 * 131).map(|_| rng.f64()).collect())];
    let energy = |v: &Values| {
        let padded = v[0].pad(vec![[1, 1]; 2]);
        let shifted = |row, column| padded.slice([row, column], [90, 131]);
        let wrapped = Concat { axis: 0 }.call([v[0].slice([89, 0], [1, -1]), v[0].reverse(1).slice([0, 0], [89, -1])]);
        Ok(((shifted(0, 1) + shifted(2, 1) + shifted(1, 0) - shifted(1, 2)) * wrapped * v[0].roll([5], Some(vec![1])))
            .sin()
            .sum())
    };
    assert_agrees(value_and_grad(energy), &at);
    let slope = jit(grad(energy));
    let (_, profile) = bprop::inspect::profile(|| slope(&at));
    let copies =
        profile.entries().iter().filter(|entry| entry.bytes() > 0 && matches!(entry.primitives(), ["Concat" | "Roll"]));
    assert_eq!(copies.count(), 0, "{profile}");
}

#[test]
fn a_row_of_the_state_is_updated_without_touching_what_others_hold() {
    let at = vec![Tensor::from_vec([40, 8], (0..320).map(|at| f64::from(at).sin()).collect())];
    let loss = |v: &Values| {
        let step = |table: &Tensor, row: &Tensor| {
            let (row, before) = (row.reshape([1, 1]), table.sum());
            let changed = table.scatter_nd_update(&row, table.gather_nd(&row - 1i64).sin());
            (changed.scatter_nd_add(&row, v[0].gather_nd(&row)), before)
        };
        let (last, sums) = scan(&v[0], &Tensor::from([1i64, 2, 39, 2, 7]), step)?;
        Ok((last * &v[0]).sum() + sums.square().sum())
    };
    assert_agrees(value_and_grad(loss), &at);
}

/// It claims to be a sum, which it is only up to a bound.
#[primitive(inputs(x, y), outputs(out), no_grad(x, y), instruction(add))]
struct BoundedSum;

#[forward]
impl BoundedSum {
    fn element<T: Real>(x: T, y: T) -> T {
        (x + y).minimum(T::of(10.0))
    }
}

#[test]
fn instructions_give_the_bits_of_the_element_functions() {
    let f = |(x, y): &(Tensor, Tensor)| {
        let chain = (0..9).fold(x.clone(), |z, _| (-(&z * y + 0.3) / (z.square() + 2.0).sqrt() - y.reciprocal()) * 1.0);
        [chain, (x * 40.0).bounded_sum(y) - x]
    };
    for (dtype, size) in [DType::F32, DType::F64]
        .into_iter()
        .flat_map(|dtype| [1, 3, 7, 16, 100, 259, 271, 4099].map(|size| (dtype, size)))
    {
        let wave = |step: f64| {
            Tensor::from((0..size).map(|at| (f64::from(at) * step + 0.5).sin()).collect::<Vec<_>>()).cast(dtype)
        };
        let at = (wave(0.37), wave(1.9));
        assert_eq!(values(&jit(f)(&at).unwrap()), values(&f(&at)), "{dtype} {size}");
    }
}

#[test]
fn a_drawing_shows_the_bodies() {
    let drawing =
        bprop::inspect::draw(grad(overshoot), &scalar(3.0), bprop::inspect::Stage::Fused).unwrap().to_string();
    assert_eq!(drawing.matches("Loop{@").count(), 2, "{drawing}");
    assert!(drawing.contains("backwards") && drawing.contains("function @2 step("), "{drawing}");
}
