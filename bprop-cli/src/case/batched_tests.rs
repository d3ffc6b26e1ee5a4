//! Every reference case under `vmap`, against a loop over the same examples.

use std::path::Path;

use whole::v2::prelude::*;

use super::step::{Arguments, Step};
use super::{Case, Source, Wanted, trace};

const EXAMPLES: usize = 3;
/// Only `cargo test --release` takes each input of a long program alone, and the loop of 20,000 steps.
const QUICK: bool = cfg!(debug_assertions);

/// Other data that keeps a matrix symmetric and a label in range.
fn variant(tensor: &Tensor, example: usize) -> Tensor {
    match tensor.dtype().is_differentiable() {
        true if example > 0 => tensor * [0.875, 0.625][example - 1],
        false if example == 1 && tensor.rank() > 0 => tensor.reverse([0]),
        _ => tensor.clone(),
    }
}

/// The outputs, the gradients and, if the case has tangents, the derivatives of the second order.
fn step(case: &Case, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let Arguments { douts, tangents, .. } = &case.arguments;
    let arguments = &Arguments { inputs: inputs.to_vec(), douts: douts.clone(), tangents: tangents.clone() };
    let results = Step { problem: &case.problem, arguments, run: trace::run }.results(Wanted::Everything)?;
    Ok(results.tensors().into_iter().cloned().collect())
}

fn numbers(tensor: &Tensor) -> Vec<f64> {
    match tensor.dtype().is_complex() {
        true => [numbers(&tensor.real()), numbers(&tensor.imag())].concat(),
        false => tensor.cast(DType::F64).to_vec().unwrap(),
    }
}

fn require_close(found: &Tensor, expected: &Tensor, tolerance: f64, what: &str) -> Result<()> {
    let (a, b) = (numbers(found), numbers(expected));
    let scale = b.iter().filter(|b| b.is_finite()).fold(1.0, |scale: f64, b| scale.max(b.abs()));
    let is_close = |(a, b): (&f64, &f64)| a == b || (a - b).abs() <= tolerance * scale || a.is_nan() && b.is_nan();
    let agrees = found.meta().ok() == expected.meta().ok() && a.iter().zip(&b).all(is_close);
    ensure!(agrees, Value, "{what}: {found:?} is not {expected:?}");
    Ok(())
}

type Compiled<'a> = &'a dyn Fn(&Vec<Tensor>) -> Result<Vec<Tensor>>;

/// The gradient of the sum of all the outputs of `f`.
fn slopes<'a>(
    case: &'a Case,
    f: impl Fn(&Vec<Tensor>) -> Result<Vec<Tensor>> + Sync + 'a,
) -> impl Fn(&Vec<Tensor>) -> Result<Vec<Tensor>> + 'a {
    jit(move |inputs: &Vec<Tensor>| {
        let total = |varied: &Vec<Tensor>| {
            let mut all = inputs.clone();
            case.problem.floats().zip(varied).for_each(|(variable, value)| all[variable.input] = value.clone());
            let real = |y: &Tensor| if y.dtype().is_complex() { y.real() - y.imag() } else { y.clone() };
            Ok(f(&all)?.iter().fold(Tensor::scalar(0.0), |total, output| total + real(output).cast(DType::F64).sum()))
        };
        grad(total)(&case.problem.floats().map(|variable| inputs[variable.input].clone()).collect())
    })
}

fn stack(rows: &[Vec<Tensor>], at: usize, axis: i64) -> Tensor {
    Stack { axis }.call(rows.iter().map(|row| &row[at]).collect::<Vec<_>>())
}

/// Batches the inputs along `axes`. An example that fails `alone`, or has other shapes, gives way to the case's own.
fn compare(
    case: &Case,
    axes: &[Option<i64>],
    original: &[Tensor],
    [alone, slopes_alone]: [Compiled<'_>; 2],
) -> Result<()> {
    let inputs = &case.arguments.inputs;
    let example = |index: usize| {
        let own = |(input, axis): (&Tensor, &Option<i64>)| variant(input, axis.map_or(0, |_| index));
        let varied: Vec<Tensor> = inputs.iter().zip(axes).map(own).collect();
        let is_alike = |results: &Vec<Tensor>| results.iter().map(Tensor::shape).eq(original.iter().map(Tensor::shape));
        let results = (index > 0).then(|| alone(&varied).ok().filter(is_alike)).flatten();
        results.map_or_else(|| (inputs.clone(), original.to_vec()), |results| (varied, results))
    };
    let (examples, results): (Vec<_>, Vec<_>) = (0..EXAMPLES).map(example).unzip();
    let argument =
        |(at, axis): (usize, &Option<i64>)| axis.map_or(inputs[at].clone(), |axis| stack(&examples, at, axis));
    let arguments: Vec<Tensor> = axes.iter().enumerate().map(argument).collect();
    let tolerance =
        if inputs.iter().chain(original).any(|tensor| tensor.dtype().part() == DType::F32) { 2e-5 } else { 1e-10 };
    let batched = vmap_axes(|inputs: &Vec<Tensor>| step(case, inputs), axes, [Some(0)]);
    for (mode, found) in [("eager", batched(&arguments)?), ("compiled", jit(&batched)(&arguments)?)] {
        for (at, found) in found.iter().enumerate() {
            require_close(found, &stack(&results, at, 0), tolerance, &format!("{mode}, result {at}"))?;
        }
    }
    let Ok(each) = examples.iter().map(slopes_alone).collect::<Result<Vec<_>>>() else { return Ok(()) };
    let program = vmap_axes(|inputs: &Vec<Tensor>| trace::run(&case.problem.program, inputs.clone()), axes, [Some(0)]);
    for (at, (found, variable)) in slopes(case, program)(&arguments)?.iter().zip(case.problem.floats()).enumerate() {
        let expected =
            axes[variable.input].map_or_else(|| stack(&each, at, 0).sum_over(0), |axis| stack(&each, at, axis));
        require_close(found, &expected, tolerance.max(1e-7), &format!("gradient {at} around it"))?;
    }
    Ok(())
}

/// With all inputs batched, with the indices alone, and with one input alone on its last axis.
fn faults_of(case: &Case) -> Option<Vec<String>> {
    let (inputs, alone) = (&case.arguments.inputs, jit(|inputs: &Vec<Tensor>| step(case, inputs)));
    let (original, slopes) =
        (alone(inputs).ok()?, slopes(case, |inputs| trace::run(&case.problem.program, inputs.clone())));
    let only =
        |is_batched: &dyn Fn(usize) -> bool, axis| (0..inputs.len()).map(|at| is_batched(at).then_some(axis)).collect();
    let mut choices: Vec<Vec<Option<i64>>> =
        vec![only(&|_| true, 0), only(&|at| !inputs[at].dtype().is_differentiable(), 0)];
    let is_call = case.problem.program.instructions.len() == 1;
    choices
        .extend((0..inputs.len().min(if is_call || !QUICK { 8 } else { 1 })).map(|alone| only(&|at| at == alone, -1)));
    let fault = |axes: &Vec<Option<i64>>| {
        let error = compare(case, axes, &original, [&alone, &slopes]).err()?;
        Some(format!("{} on {axes:?}: {error}", case.id.as_ref()?))
    };
    Some(choices.iter().filter(|axes| axes.iter().any(Option::is_some)).filter_map(fault).collect())
}

fn check(family: &str) {
    // Other data may make a loop endless.
    bprop::limits::set_call_depth(if QUICK { 1_000 } else { 100_000 });
    let mut source =
        Source::open(&Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../tests/cases/{family}.jsonl"))).unwrap();
    let cases = std::iter::from_fn(|| source.next_text().unwrap()).filter_map(|text| Case::read(text, None).ok());
    let checked: Vec<Vec<String>> = cases.filter_map(|case| faults_of(&case)).collect();
    println!("{family}: {} cases", checked.len());
    assert!(checked.len() > 8 && checked.iter().all(Vec::is_empty), "{}", checked.concat().join("\n"));
}

macro_rules! families {
    ($($family:ident)*) => {$(
        #[test]
        fn $family() {
            check(stringify!($family));
        }
    )*};
}

families!(activation binary control conv field graph index layers linalg loss norm reduce segment select shape);
families!(solvers special unary complex spectral);
