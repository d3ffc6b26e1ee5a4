//! Every element-wise primitive in the registry, over every exponent of `f32`, against itself in `f64`.

use bprop::prelude::*;
use bprop::{Argument, Declaration, DynPrimitive};

const TOLERANCE: f64 = 3e-5;
/// Rules that take their slopes from `out`, which are exact to an absolute error only.
const SLOPES_FROM_OUT: [&str; 2] = ["Sigmoid", "Tanh"];
/// What stands for infinity in `f64`. A limit is known where both give the same.
const FAR: [f64; 2] = [1e100, 1e140];

/// The points at which `f64` is no guide, and those of the limits that the manual states.
fn is_excused(name: &str, is_slope: bool, point: &[f32]) -> bool {
    let infinite = point.iter().any(|x| x.is_infinite());
    match (name, point) {
        // No limit at infinity, or one that `FAR` is too near to show.
        ("Mod" | "FloorMod" | "Digamma" | "NanToNum" | "Frac" | "NextAfter", [x, ..]) if x.is_infinite() => true,
        ("Pow", [x, y]) if x.is_infinite() && y.abs() < 1e-3 => true,
        // Infinity beside 0, beside another infinity, or beside a term that overflows.
        (_, [_, _, ..]) if infinite && point.iter().all(|x| x.is_infinite() || *x == 0.0) => true,
        (_, [_, _, _, ..]) if infinite => true,
        // Not an output of the function whose gradient this is, or a large `dy` beside a slope that has underflowed.
        ("TanhGrad" | "SigmoidGrad", [y, dy]) => y.abs() > 1.0 || dy.is_infinite(),
        ("GeLUGrad" | "SiLUGrad", [dy, x]) => dy.abs() > 1e6 && x.abs() > 9.0,
        // A difference of terms so near that the last digit of an input would undo it.
        ("Lerp", [x, end, weight]) => !is_slope && (x + weight * (end - x)).abs() < 0.01 * x.abs().min(end.abs()),
        ("SigmoidCrossEntropyWithLogits", [logit, 0.5]) => is_slope && logit.abs() < 0.01,
        // A factor of the slope is out of range.
        ("Div" | "RealDiv" | "DivNoNan" | "Xdivy" | "InUnits", [_, y]) => is_slope && y.is_subnormal(),
        ("DirectionCosine", [x, y]) => is_slope && x.hypot(*y).is_subnormal(),
        ("Addcdiv", [_, _, x2, value]) => is_slope && !(value / x2).is_normal(),
        ("Pow", [x, y]) => is_slope && y.abs() < 1.0 && *x != 0.0 && x.powf(y - 1.0).is_infinite(),
        _ => false,
    }
}

/// Numbers of both signs with every `step`th exponent, and the ends of the range.
fn numbers(step: usize, fractions: &[f32]) -> Vec<f32> {
    let powers = (-149..128).step_by(step).map(|exponent| 2f64.powi(exponent) as f32);
    let sizes = powers.flat_map(|power| fractions.iter().map(move |fraction| fraction * power));
    sizes.chain([0.0, 0.3, 1.0, 3.0, f32::MAX, f32::INFINITY]).flat_map(|size| [size, -size]).collect()
}

/// A column for each input. Each takes every exponent in turn, beside a few values of the others.
fn points(inputs: usize) -> Vec<Vec<f32>> {
    let (mut random, mut columns) = (fastrand::Rng::with_seed(1), vec![Vec::new(); inputs]);
    let (all, few) = (numbers(1, &[1.0, 1.37, 2.0 - f32::EPSILON]), numbers(23, &[1.21]));
    for (swept, value) in (0..inputs).flat_map(|swept| all.iter().map(move |&value| (swept, value))) {
        for round in 0..if inputs == 2 { 4 } else { 1 } {
            for (input, column) in columns.iter_mut().enumerate() {
                let other = if round == 1 { value * 0.75 } else { few[random.usize(..few.len())] };
                column.push(if input == swept { value } else { other });
            }
        }
    }
    columns
}

/// The values, and then the slopes in each input, if the primitive maps floats to floats.
fn results(primitive: &DynPrimitive, inputs: Vec<Tensor>) -> Option<Vec<Vec<f64>>> {
    let call = |inputs: &Vec<Tensor>| {
        let arguments: Vec<_> = inputs.iter().cloned().map(Argument::One).collect();
        Ok(primitive.call::<Tensor>(&arguments)?[0].clone())
    };
    call(&inputs).ok().filter(|out: &Tensor| out.dtype() == inputs[0].dtype())?;
    let (out, pullback) = vjp(call, &inputs).unwrap();
    let slopes = pullback.apply(&out.ones_like()).unwrap();
    Some([out].iter().chain(&slopes).map(|result| result.cast(DType::F64).to_vec().unwrap()).collect())
}

fn is_close(found: f64, expected: f64, floor: f64) -> bool {
    // Infinity is the float after the largest.
    let end = 2f64.powi(f32::MAX_EXP);
    found == f64::from(expected as f32)
        || (found.clamp(-end, end) - expected).abs() <= TOLERANCE * expected.abs() + floor
}

/// A line for each result that is wrong somewhere, or nothing if the primitive cannot be swept.
fn faults(declaration: &Declaration) -> Option<Vec<String>> {
    let (name, columns) = (declaration.name(), points(declaration.inputs().len()));
    let primitive = DynPrimitive::new(name, &[]).ok()?;
    let run = |dtype, far: f64| {
        let wide = |&x: &f32| if x.is_infinite() { far.copysign(x.into()) } else { x.into() };
        let tensor = |column: &Vec<f32>| Tensor::from_vec([column.len()], column.iter().map(wide).collect());
        results(&primitive, columns.iter().map(|column| tensor(column).cast(dtype)).collect())
    };
    let (found, [expected, farther]) = (run(DType::F32, f64::INFINITY)?, FAR.map(|far| run(DType::F64, far).unwrap()));
    let point = |at: usize| columns.iter().map(|column| column[at]).collect::<Vec<_>>();
    let fault = |result: usize| {
        let floor = if result > 0 && SLOPES_FROM_OUT.contains(&name) { 2e-7 } else { f32::MIN_POSITIVE.into() };
        let is_wrong = |&at: &usize| {
            let want = expected[result][at];
            let is_known = !want.is_nan() && want as f32 == farther[result][at] as f32;
            is_known && !is_close(found[result][at], want, floor) && !is_excused(name, result > 0, &point(at))
        };
        let wrong: Vec<usize> =
            (0..columns[0].len()).filter(|&at| found[result][at] != expected[result][at]).filter(is_wrong).collect();
        let shown = wrong.iter().step_by(wrong.len().div_ceil(4).max(1));
        let shown = shown.map(|&at| {
            format!("\n    at {:?}: {:e}, not {:e}", point(at), found[result][at] as f32, expected[result][at])
        });
        let what = result.checked_sub(1).map_or("value", |input| declaration.inputs()[input].name());
        (!wrong.is_empty()).then(|| format!("{name}, {what}: {} points{}", wrong.len(), shown.collect::<String>()))
    };
    Some((0..found.len()).filter_map(fault).collect())
}

#[test]
fn values_and_slopes_hold_at_every_exponent() {
    let elementwise = bprop::declarations().iter().filter(|declaration| declaration.elementwise);
    let swept: Vec<Vec<String>> = elementwise.filter_map(|declaration| faults(declaration)).collect();
    assert!(swept.len() > 80, "only {} primitives were swept", swept.len());
    assert!(swept.iter().all(Vec::is_empty), "{}", swept.concat().join("\n"));
}
