//! Every reference case under `vmap`, against a loop over the same examples.

use std::path::Path;

use super::step::{Arguments, Step};
use super::{Case, Source, Wanted, trace};
use crate::v2::prelude::*;

const EXAMPLES: usize = 3;

/// Other data that keeps a matrix symmetric and a label in range.
fn variant(tensor: &Tensor, example: usize) -> Tensor {
    match tensor.dtype().is_float() {
        true => tensor * [1.0, 0.875, 0.625][example],
        false if example == 1 && tensor.rank() > 0 => tensor.reverse([0]),
        false => tensor.clone(),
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
    tensor.cast(DType::F64).to_vec().unwrap()
}

fn difference(found: &Tensor, expected: &Tensor, tolerance: f64) -> Option<String> {
    let (a, b) = (numbers(found), numbers(expected));
    let scale = b.iter().filter(|b| b.is_finite()).fold(1.0, |scale: f64, b| scale.max(b.abs()));
    let is_close = |(a, b): (&f64, &f64)| a == b || (a - b).abs() <= tolerance * scale || a.is_nan() && b.is_nan();
    let agrees = found.meta().ok() == expected.meta().ok() && a.iter().zip(&b).all(is_close);
    (!agrees).then(|| format!("{found:?} is not {expected:?}"))
}

/// What is wrong if the inputs are batched along `axes`. An example that fails alone, or has other shapes, is replaced.
fn fault(case: &Case, axes: &[Option<i64>]) -> Option<String> {
    let (inputs, alone) = (&case.arguments.inputs, jit(|inputs: &Vec<Tensor>| step(case, inputs)));
    let original = (inputs.clone(), alone(inputs).ok()?);
    let example = |index: usize| {
        let own = |(input, axis): (&Tensor, &Option<i64>)| variant(input, axis.map_or(0, |_| index));
        let inputs: Vec<Tensor> = inputs.iter().zip(axes).map(own).collect();
        let is_alike =
            |results: &Vec<Tensor>| results.iter().map(Tensor::shape).eq(original.1.iter().map(Tensor::shape));
        alone(&inputs).ok().filter(is_alike).map_or_else(|| original.clone(), |results| (inputs, results))
    };
    let (examples, results): (Vec<_>, Vec<_>) = (0..EXAMPLES).map(example).unzip();
    let stack = |rows: &[Vec<Tensor>], at: usize, axis: i64| -> Tensor {
        Stack { axis }.call(rows.iter().map(|row| &row[at]).collect::<Vec<_>>())
    };
    let argument =
        |(at, axis): (usize, &Option<i64>)| axis.map_or(inputs[at].clone(), |axis| stack(&examples, at, axis));
    let arguments: Vec<Tensor> = axes.iter().enumerate().map(argument).collect();
    let batched = vmap_axes(|inputs: &Vec<Tensor>| step(case, inputs), axes, [Some(0)]);
    let is_single = inputs.iter().chain(&original.1).any(|tensor| tensor.dtype() == DType::F32);
    let tolerance = if is_single { 2e-5 } else { 1e-10 };
    for (mode, found) in [("eager", batched(&arguments)), ("compiled", jit(&batched)(&arguments))] {
        let found = match found {
            Ok(found) => found,
            Err(error) => return Some(format!("{mode}: {error}")),
        };
        let differs =
            |(at, found): (usize, &Tensor)| Some((at, difference(found, &stack(&results, at, 0), tolerance)?));
        if let Some((at, how)) = found.iter().enumerate().find_map(differs) {
            return Some(format!("{mode}, result {at}: {how}"));
        }
    }
    around(case, &arguments, axes, &examples).unwrap_or_else(|error| Some(format!("the gradient around it: {error}")))
}

/// Compares the gradient of the batch's sum, which is taken around `vmap`, with that of the loop's.
fn around(case: &Case, arguments: &[Tensor], axes: &[Option<i64>], examples: &[Vec<Tensor>]) -> Result<Option<String>> {
    let program = |inputs: &Vec<Tensor>| trace::run(&case.problem.program, inputs.clone());
    let varied: Vec<usize> = case.problem.floats().map(|variable| variable.input).collect();
    let slopes = |f: &(dyn Fn(&Vec<Tensor>) -> Result<Vec<Tensor>> + Sync), at: &[Tensor]| {
        let total = |some: &Vec<Tensor>| {
            let mut all = at.to_vec();
            varied.iter().zip(some).for_each(|(&input, value)| all[input] = value.clone());
            let floats = f(&all)?.into_iter().filter(|output| output.dtype().is_float());
            Ok(floats.fold(Tensor::scalar(0.0), |total, output| total + output.cast(DType::F64).sum()))
        };
        jit(grad(total))(&varied.iter().map(|&input| at[input].clone()).collect())
    };
    let Ok(each) = examples.iter().map(|example| slopes(&program, example)).collect::<Result<Vec<_>>>() else {
        return Ok(None);
    };
    let found = slopes(&vmap_axes(program, axes, [Some(0)]), arguments)?;
    let differs = |(at, (found, &input)): (usize, (&Tensor, &usize))| {
        let stack: Tensor =
            Stack { axis: axes[input].unwrap_or(0) }.call(each.iter().map(|own| &own[at]).collect::<Vec<_>>());
        let expected = if axes[input].is_some() { stack } else { stack.sum_over(0) };
        difference(found, &expected, if found.dtype() == DType::F32 { 2e-5 } else { 1e-7 })
    };
    Ok(found.iter().zip(&varied).enumerate().find_map(differs).map(|how| format!("the gradient around it: {how}")))
}

fn check(family: &str) {
    let mut source =
        Source::open(&Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/cases/{family}.jsonl"))).unwrap();
    let (mut faults, mut checked) = (Vec::new(), 0);
    while let Some(text) = source.next_text().unwrap() {
        let Ok(case) = Case::read(text, None) else { continue };
        let inputs = &case.arguments.inputs;
        let only = |is_batched: &dyn Fn(usize) -> bool, axis| {
            (0..inputs.len()).map(|at| is_batched(at).then_some(axis)).collect()
        };
        let mut choices: Vec<Vec<Option<i64>>> =
            vec![only(&|_| true, 0), only(&|at| !inputs[at].dtype().is_float(), 0)];
        // A long program has many inputs, which are alike.
        choices.extend((0..inputs.len().min(5)).map(|alone| only(&|at| at == alone, -1)));
        for axes in choices.iter().filter(|axes| axes.iter().any(Option::is_some)) {
            faults.extend(fault(&case, axes).map(|fault| format!("{} on {axes:?}: {fault}", case.id.clone().unwrap())));
            checked += 1;
        }
    }
    assert!(
        checked > 20 && faults.is_empty(),
        "{} of {checked}:\n{}",
        faults.len(),
        faults[..faults.len().min(30)].join("\n")
    );
}

macro_rules! families {
    ($($family:ident)*) => {$(
        #[test]
        fn $family() {
            check(stringify!($family));
        }
    )*};
}

families!(activation binary control conv field graph index linalg loss norm reduce segment shape unary);
